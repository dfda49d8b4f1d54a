// The selector and the planner, which need no GPU.
#include <omp.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/format/partition.h"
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

TEST(UsesTiles, KeepsAllButFloat16OffOlderTensorCores) {
  for (const Family family : {kVolta, kTuring}) {
    EXPECT_TRUE(UsesTiles({}, {.type = DType::kFloat16}, family));
    EXPECT_FALSE(UsesTiles({}, {.type = DType::kFloat32}, family));
    EXPECT_FALSE(UsesTiles({}, {.type = DType::kBFloat16}, family));
  }
  EXPECT_TRUE(UsesTiles({}, {.type = DType::kFloat32}, kAmpere));
  EXPECT_FALSE(UsesTiles({}, {.type = DType::kFloat64}, kHopper));
  EXPECT_FALSE(UsesTiles({}, {.reduce = Reduce::kMax}, kHopper));
}

TEST(UsesTiles, LeavesOneColumnToThemOnlyInALayer) {
  constexpr float kBias = 1;
  EXPECT_FALSE(UsesTiles({}, {.width = 1}, kHopper));
  EXPECT_TRUE(UsesTiles({}, {.width = 1, .bias = &kBias}, kHopper));
  EXPECT_TRUE(UsesTiles({}, {.width = 2}, kHopper));
}

TEST(UsesTiles, LeavesNarrowRowsToThemOnlyWithoutWeights) {
  constexpr LayoutSummary kWeighted{.weighted_tiles = true};
  EXPECT_FALSE(UsesTiles(kWeighted, {.width = 8}, kHopper));
  EXPECT_TRUE(UsesTiles(kWeighted, {.width = 8, .weighted = false}, kHopper));
  EXPECT_TRUE(UsesTiles(kWeighted, {.width = 9}, kHopper));
}

TEST(UsesTiles, NeedsMoreThanOneSliceWhereWeightedTilesAreThin) {
  constexpr LayoutSummary kThin{.weighted_tiles = true, .tile_columns = 10, .tiled_entries = 30};
  constexpr LayoutSummary kFull{.weighted_tiles = true, .tile_columns = 10, .tiled_entries = 300};
  EXPECT_FALSE(UsesTiles(kThin, {.width = 32}, kHopper));
  EXPECT_TRUE(UsesTiles(kThin, {.width = 33}, kHopper));
  EXPECT_TRUE(UsesTiles(kFull, {.width = 32}, kHopper));
}

TEST(PlanTiles, GivesOnlyHopperWideSlices) {
  const LayoutSummary binary{.rows = 1 << 20, .cols = 1 << 20};
  const LayoutSummary weighted{.rows = 1 << 20, .cols = 1 << 20, .weighted_tiles = true};
  const SpmmArgs args{.type = DType::kFloat32, .width = 256};
  EXPECT_EQ(PlanTiles(binary, args, kH100).slice_bytes, 256);
  EXPECT_EQ(PlanTiles(weighted, args, kH100).slice_bytes, 512);
  EXPECT_EQ(PlanTiles(weighted, {.width = 256, .weighted = false}, kH100).slice_bytes, 256);
  for (const Gpu& gpu : {kV100, kT4, kL4}) EXPECT_EQ(PlanTiles(binary, args, gpu).slice_bytes, 128);
}

TEST(PlanTiles, DealsToPairsOfBlocksOnlyAnEvenNumberOfSlices) {
  for (const bool weighted : {false, true}) {
    const LayoutSummary layout{.cols = 1000, .weighted_tiles = weighted, .tasks_dealt = true};
    for (int width = 1; width < 700; ++width) {
      const TileLaunch launch = PlanTiles(layout, {.width = width}, kH100);
      const int slices = (4 * width - 1) / launch.slice_bytes + 1;
      ASSERT_EQ(launch.in_pairs, slices % 2 == 0) << width;
      ASSERT_EQ(slices % launch.slices_together, 0) << width;
    }
  }
}

class PlannerTest : public testing::Test {
 protected:
  static double TiledShare(const Csr& matrix, const Gpu& gpu = kH100) {
    return 1.0 * PlanLayout(matrix, ExtendOrder({}, matrix.rows), gpu).tiled_entries /
           matrix.entries();
  }
  static int64_t WindowColumns(const Csr& matrix, std::span<const int32_t> order) {
    return TotalColumns(MeasureGroups(matrix, order, Tiles::kWindowRows));
  }
  std::mt19937 random_{3};  // NOLINT(bugprone-random-generator-seed): tests repeat
};

TEST_F(PlannerTest, TilesOnlyWhereRowsShareColumns) {
  EXPECT_EQ(TiledShare(RandomMatrix({"dense", 2000, 2000, 400}, random_)), 1);
  EXPECT_EQ(TiledShare(RandomMatrix({"scattered", 50'000, 50'000, 10}, random_)), 0);
  const double share =
      TiledShare(RandomMatrix({"both", 120'000, 120'000, 1, 300, 0, false, 12'800}, random_));
  EXPECT_GT(share, 0.85);
  EXPECT_LT(share, 1);
}

TEST_F(PlannerTest, TilesOnlyWeightsThatBearRounding) {
  const Csr dense = RandomMatrix(kDense, random_, DType::kFloat32);
  EXPECT_EQ(TiledShare(dense), 1);
  EXPECT_EQ(TiledShare(dense, kT4), 0);
  EXPECT_EQ(TiledShare(dense, kL4), 0);
  const auto with_each_row = [&](auto change) {
    Csr matrix = dense;
    const std::span weights(std::get<std::vector<float>>(matrix.values));
    for (int32_t row = 0; row < matrix.rows; ++row) {
      if (matrix.Row(row).empty()) continue;
      change(row, weights.subspan(matrix.offsets[row], matrix.Row(row).size()));
    }
    return TiledShare(matrix);
  };
  using Row = std::span<float>;
  EXPECT_EQ(with_each_row([](int, Row row) {
              for (float& weight : row) weight -= 0.5F;
            }),
            1)
      << "random signs";
  EXPECT_EQ(with_each_row([](int, Row row) { row[0] -= std::reduce(row.begin(), row.end()); }), 0)
      << "rows that add up to 0";
  EXPECT_EQ(with_each_row([](int i, Row row) { row[0] = i == 5 ? 1e9 : 1; }), 0) << "one huge row";
  EXPECT_EQ(with_each_row([](int i, Row row) { row[0] = i == 5 ? NAN : 1; }), 0);
}

TEST_F(PlannerTest, GivesLargeShapesThePathsOfTheirNames) {
  Gpu small = kH100;
  small.multiprocessors = 2;
  small.l2_bytes = 1 << 18;
  for (const auto& [recipe, value_type] : LargeShapes()) {
    SCOPED_TRACE(recipe.name);
    const Csr matrix = RandomMatrix(recipe, random_, value_type);
    const LayoutPlan plan =
        PlanLayout(matrix, ExtendOrder(ChooseRowOrder(matrix), matrix.rows), small);
    const Layout layout = BuildLayout(matrix, plan);
    const bool scattered = recipe.name == "Scattered";
    EXPECT_EQ(plan.tiled_entries, scattered ? 0 : matrix.entries());
    const LayoutSummary summary = Summarize(matrix, plan, layout);
    if (scattered) {
      EXPECT_TRUE(PlanGather(summary, {.width = 96}, small).tells_last_uses);
    }
    if (recipe.name != "TallQueuedTiles") continue;
    EXPECT_EQ(layout.tiles.window_rows, Tiles::kTallRows);
    EXPECT_TRUE(PlanTiles(summary, {.width = 96}, small).queued);
  }
}

TEST_F(PlannerTest, DealsEqualSharesOfUnequalWindows) {
  constexpr int kHands = 12;
  const Csr matrix = RandomMatrix({"hub", 3000, 40'000, 20, 0, 30'000}, random_);
  const Tiles tiles = BuildTiles(matrix, ExtendOrder({}, matrix.rows), Tiles::kWindowRows, 1);
  const Schedule schedule = DealTasks(matrix, tiles, kHands, {});
  std::array<int, kHands> stages{};
  for (size_t i = 0; i < schedule.tasks.size(); ++i) stages[i % kHands] += schedule.tasks[i].stages;
  EXPECT_LT(std::ranges::max(stages), 1.15 * std::ssize(tiles.stages) / kHands);
}

TEST_F(PlannerTest, PartitionsEvenRandomRowsIntoFewerColumns) {
  constexpr int64_t kPartEntries = 40'000;
  const Csr matrix = RandomMatrix({"scattered", 80'000, 80'000, 16}, random_);
  const auto columns = [&](std::span<const int32_t> order) {
    return TotalColumns(MeasureGroups(matrix, order, kMaxExtent, kPartEntries));
  };
  const std::vector<int32_t> own = ExtendOrder({}, matrix.rows);
  std::vector<int32_t> parted = PartitionRows(matrix, own, kPartEntries);
  EXPECT_LT(columns(parted), 0.93 * columns(own));
  EXPECT_EQ(PartitionRows(matrix, own, kPartEntries), parted);
  parted = PartitionRows(matrix, own, kPartEntries / 10);  // more parts than one pass has
  std::ranges::sort(parted);
  EXPECT_EQ(parted, own);
}

TEST_F(PlannerTest, BringsRowsWithTheSameColumnsIntoOneWindow) {
  const Csr matrix = RandomMatrix({"blocks", 1024, 1024, 20, 128}, random_);
  std::vector<int32_t> order = ExtendOrder({}, matrix.rows);
  const int64_t best = WindowColumns(matrix, order);
  std::ranges::shuffle(order, random_);
  const int64_t shuffled = WindowColumns(matrix, order);
  OrderForTiles(matrix, order);
  EXPECT_LT(WindowColumns(matrix, order), (best + shuffled) / 2);
  std::ranges::sort(order);
  EXPECT_EQ(order, ExtendOrder({}, matrix.rows));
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

TEST_F(PlannerTest, OrdersAlikeOnAnyNumberOfThreads) {
  const Csr matrix = RandomMatrix({"hidden", 70'000, 70'000, 6, 128, 0, true}, random_);
  const int usual = omp_get_max_threads();
  omp_set_num_threads(1);
  const std::vector<int32_t> alone = ChooseRowOrder(matrix);
  omp_set_num_threads(5);
  const std::vector<int32_t> together = ChooseRowOrder(matrix);
  omp_set_num_threads(usual);
  EXPECT_TRUE(std::ssize(alone) == matrix.rows && alone == together);
}

}  // namespace
}  // namespace tilegraph::kernels
