// The selector and the planner, which need no GPU.
#include <algorithm>

#include "kernels/plan/launch.h"
#include "kernels/plan/locality.h"
#include "tests/kernels/random_matrix.h"
#include "tests/support/status.h"

namespace tilegraph::kernels {
namespace {

using absl::StatusCode;
using enum Family;

const std::vector<std::string> kCuda13 = {"75-real", "80", "90a-real"};
const std::vector<std::string> kCuda12 = {"70-real", "75-real", "80", "90a-real"};
const Gpu kV100{0, "Tesla V100", 70, 80, 0, 6 << 20, 96 << 10, kVolta};
const Gpu kT4{0, "Tesla T4", 75, 40, 0, 4 << 20, 64 << 10, kTuring};
const Gpu kL4{0, "NVIDIA L4", 89, 58, 0, 48 << 20, 100 << 10, kAmpere};
const Gpu kH100{0, "NVIDIA H100", 90, 132, 0, 50 << 20, 228 << 10, kHopper};

TEST(SelectFamily, GivesRealCardsTheirOwnInstructions) {
  const std::vector<std::tuple<std::string, int, Family>> cards = {
      {"V100", 70, kVolta},   {"T4", 75, kTuring},       {"A100", 80, kAmpere},
      {"A10", 86, kAmpere},   {"RTX 4090", 89, kAmpere}, {"H200", 90, kHopper},
      {"B200", 100, kAmpere}, {"RTX 5090", 120, kAmpere}};
  for (const auto& [name, capability, family] : cards) {
    EXPECT_EQ(SelectFamily({.name = name, .capability = capability}, kCuda12).value(), family)
        << name;
  }
}

TEST(SelectFamily, NamesTheCardAndTheOptionWhenTheBuildLacksIt) {
  const auto status = SelectFamily(kV100, kCuda13);
  EXPECT_THAT(status, FailsWith(StatusCode::kFailedPrecondition, "Tesla V100"));
  EXPECT_THAT(status, FailsWith(StatusCode::kFailedPrecondition,
                                "-DTILEGRAPH_CUDA_ARCHITECTURES=70 and CUDA 12"));
  EXPECT_THAT(
      SelectFamily({.name = "B200", .capability = 100}, std::vector<std::string>{"80-real", "90a"}),
      FailsWith(StatusCode::kFailedPrecondition, "ARCHITECTURES=100"));
  EXPECT_THAT(SelectFamily({.name = "P100", .capability = 60}, kCuda12),
              FailsWith(StatusCode::kFailedPrecondition, "no Tensor Cores"));
}

TEST(SelectFamily, ForcesOlderFamiliesOnly) {
  EXPECT_EQ(SelectFamily(kH100, kCuda13, kVolta).value(), kVolta);
  EXPECT_EQ(SelectFamily(kH100, std::vector<std::string>{"80"}).value(), kAmpere);
  EXPECT_THAT(SelectFamily(kT4, kCuda13, kAmpere),
              FailsWith(StatusCode::kFailedPrecondition, "the newest that can is turing"));
  EXPECT_THAT(ParseFamily("pascal"), FailsWith(StatusCode::kInvalidArgument, "volta, turing"));
}

TEST(TilesCanRun, KeepsAllButFloat16OffOlderTensorCores) {
  for (const Family family : {kVolta, kTuring}) {
    EXPECT_TRUE(TilesCanRun({.type = DType::kFloat16}, family));
    EXPECT_FALSE(TilesCanRun({.type = DType::kFloat32}, family));
    EXPECT_FALSE(TilesCanRun({.type = DType::kBFloat16}, family));
  }
  EXPECT_TRUE(TilesCanRun({.type = DType::kFloat32}, kAmpere));
  EXPECT_FALSE(TilesCanRun({.type = DType::kFloat64}, kHopper));
  EXPECT_FALSE(TilesCanRun({.reduce = Reduce::kMax}, kHopper));
}

TEST(PlanTiles, FitsTheSharedMemory) {
  const LayoutSummary layout{.rows = 1 << 20, .cols = 1 << 20, .tasks = 10'000};
  const SpmmArgs args{.type = DType::kFloat16, .width = 256};
  EXPECT_EQ(PlanTiles(layout, args, kH100).slice_bytes, 256);
  for (const Gpu& gpu : {kV100, kT4, kL4}) EXPECT_EQ(PlanTiles(layout, args, gpu).slice_bytes, 128);
}

class PlannerTest : public testing::Test {
 protected:
  static double TiledShare(const Csr& matrix) {
    return 1.0 * PlanLayout(matrix, ExtendOrder({}, matrix.rows), kH100).tiled_entries /
           matrix.entries();
  }
  static int64_t WindowColumns(const Csr& matrix, std::span<const int32_t> order) {
    int64_t columns = 0;
    for (const RowGroup& group : MeasureGroups(matrix, order, 128)) columns += group.columns;
    return columns;
  }
  std::mt19937 random_{3};  // NOLINT(bugprone-random-generator-seed): tests repeat
};

TEST_F(PlannerTest, TilesOnlyWhereRowsShareColumns) {
  EXPECT_EQ(TiledShare(RandomMatrix({"dense", 2000, 2000, 400}, random_)), 1);
  EXPECT_EQ(TiledShare(RandomMatrix({"dense", 2000, 2000, 400}, random_, DType::kFloat32)), 0);
  EXPECT_EQ(TiledShare(RandomMatrix({"scattered", 50'000, 50'000, 10}, random_)), 0);
  const double share =
      TiledShare(RandomMatrix({"both", 120'000, 120'000, 1, 300, 0, false, 12'800}, random_));
  EXPECT_GT(share, 0.85);
  EXPECT_LT(share, 1);
}

TEST_F(PlannerTest, FindsHiddenCommunities) {
  const Csr plain = RandomMatrix({"blocks", 8192, 8192, 10, 128}, random_);
  const Csr hidden = RandomMatrix({"hidden", 8192, 8192, 10, 128, 0, true}, random_);
  EXPECT_TRUE(ChooseRowOrder(plain).empty());
  const std::vector<int32_t> order = ChooseRowOrder(hidden), own = ExtendOrder({}, hidden.rows);
  std::vector<int32_t> sorted = order;
  std::ranges::sort(sorted);
  ASSERT_EQ(sorted, own);
  EXPECT_LT(WindowColumns(hidden, order), 1.5 * WindowColumns(plain, own));
}

}  // namespace
}  // namespace tilegraph::kernels
