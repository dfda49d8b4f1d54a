#include "server/backend/scratch.h"

#include <ATen/ops/ones.h>

#include <numeric>

#include "server/backend/sparse_matrix.h"
#include "tests/server/support/on_every_device.h"
#include "tests/support/status.h"

namespace tilegraph::backend {
namespace {

using enum absl::StatusCode;

class ScratchTest : public DeviceTest {
 protected:
  base::Reservation AllBut(int64_t bytes) {
    return device().memory().Reserve(device().memory().available() - bytes, "the rest").value();
  }
};

TEST_P(ScratchTest, CountsInTheBudgetWhileItLives) {
  const base::Reservation rest = AllBut(1000);
  const absl::Status status = device().Run([&] {
    const kernels::Context context = ScratchContext(device());
    const std::shared_ptr<void> held = context.allocate(600);
    EXPECT_EQ(device().memory().available(), 400);
    context.allocate(600);
    return absl::OkStatus();
  });
  EXPECT_THAT(status, FailsWith(kResourceExhausted, "scratch needs 600"));
  EXPECT_EQ(device().memory().available(), 1000);
}

TEST_P(ScratchTest, AProductWithoutRoomForItsPartialSumsIsRefused) {
  if (!device().gpu()) GTEST_SKIP() << "the CPU's product takes no scratch";
  constexpr int kLeaves = 100'000;
  auto star = std::make_shared<kernels::Csr>(kernels::Csr{.rows = 1, .cols = kLeaves});
  star->offsets = {0, kLeaves};
  star->columns.resize(kLeaves);
  std::iota(star->columns.begin(), star->columns.end(), 0);
  const auto matrix = SparseMatrix::Create(device(), star).value();
  ASSERT_OK(device().Run([&] { return matrix->Prepare(); }));
  const auto multiply = [&]() -> absl::Status {
    const at::Tensor x = at::ones({kLeaves, 64}, device().torch_device());
    EXPECT_EQ(matrix->Spmm(x).value().min().item<float>(), kLeaves);
    return absl::OkStatus();
  };
  base::Reservation rest = AllBut(0);
  EXPECT_THAT(device().Run(multiply), FailsWith(kResourceExhausted, "scratch"));
  rest.ShrinkTo(0);
  EXPECT_OK(device().Run(multiply));
}

ON_EVERY_DEVICE(ScratchTest);

}  // namespace
}  // namespace tilegraph::backend
