#include "server/backend/room.h"

#include <ATen/ops/ones.h>

#include <numeric>

#include "server/backend/graph.h"
#include "server/backend/scratch.h"
#include "server/backend/sddmm.h"
#include "tests/server/support/on_every_device.h"
#include "tests/support/status.h"

namespace tilegraph::backend {
namespace {

using enum absl::StatusCode;

class RoomTest : public DeviceTest {
 protected:
  // Each of `nodes` has a loop, and 25 features: 100 bytes.
  std::shared_ptr<const Graph> Loops(int32_t nodes) {
    auto csr = std::make_shared<kernels::Csr>(kernels::Csr{.rows = nodes, .cols = nodes});
    for (int32_t node = 0; node < nodes; ++node) {
      csr->columns.push_back(node);
      csr->offsets.push_back(node + 1);
    }
    std::shared_ptr<const Graph> graph;
    OnDevice([&] {
      graph = Graph::Create(SparseMatrix::Create(device(), csr).value(),
                            device().ToDevice(at::ones({nodes, 25})));
      EXPECT_OK(graph->Prepare());
    });
    return graph;
  }
};

TEST_P(RoomTest, AKeptTensorHoldsItsRoomUntilItsLastViewIsGone) {
  const int64_t before = device().memory().used();
  OnDevice([&] {
    const at::Tensor row = KeepOn(device(), at::ones({10, 25}), "it")[3];
    EXPECT_EQ(device().memory().used(), before + 1000);
    EXPECT_EQ(row.sum().item<float>(), 25);
  });
  EXPECT_EQ(device().memory().used(), before);
}

TEST_P(RoomTest, UpdatedFeaturesAreCopiedOnlyIfThereIsRoom) {
  const Changes changes{.feature_rows = {7}, .features = at::ones({1, 25}).mul(3)};
  const auto first = Loops(1000);
  auto updated = first->With({&changes, 1});
  const auto sum_features = [&] {
    EXPECT_EQ(updated->AllFeatures().sum().item<float>(), 25 * 1002);
    return absl::OkStatus();
  };
  const int64_t before = device().memory().used();
  base::Reservation rest = AllBut(99'999);
  EXPECT_THAT(device().Run(sum_features), FailsWith(kResourceExhausted, "copy of the features"));
  rest.ShrinkTo(0);
  EXPECT_OK(device().Run(sum_features));
  EXPECT_EQ(device().memory().used(), before + 100'000);
  updated.reset();
  EXPECT_EQ(device().memory().used(), before);
}

TEST_P(RoomTest, ScoreTilesAreMadeOnlyIfThereIsRoom) {
  const int64_t idle = device().memory().used();
  auto graph = Loops(1000);
  const auto score = [&] {
    const at::Tensor x = graph->AllFeatures();
    EXPECT_EQ(EdgeScorer(*graph, x, x).Score().value().sum().item<float>(), 25 * 1000);
    return absl::OkStatus();
  };
  const int64_t before = device().memory().used();
  base::Reservation rest = AllBut(1000);
  EXPECT_THAT(device().Run(score), FailsWith(kResourceExhausted, "score tiles"));
  rest.ShrinkTo(0);
  EXPECT_OK(device().Run(score));
  EXPECT_EQ(device().memory().used(), before + 250 * sizeof(kernels::ScoreTile));
  graph.reset();
  EXPECT_EQ(device().memory().used(), idle);
}

TEST_P(RoomTest, ScratchCountsInTheBudgetWhileItLives) {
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

TEST_P(RoomTest, AProductWithoutRoomForItsPartialSumsIsRefused) {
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

ON_EVERY_DEVICE(RoomTest);

}  // namespace
}  // namespace tilegraph::backend
