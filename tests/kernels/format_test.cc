// Reads each format back on the host, so that it is checked without a GPU.
#include <algorithm>
#include <array>
#include <map>

#include "kernels/format/gather_program.h"
#include "kernels/format/last_uses.h"
#include "kernels/format/tiles.h"
#include "kernels/plan/locality.h"
#include "kernels/plan/tasks.h"
#include "tests/kernels/random_matrix.h"
#include "tests/support/status.h"

namespace tilegraph::kernels {
namespace {

using testing::ElementsAre;
using Indices = std::vector<int64_t>;
using Terms = std::vector<std::pair<int32_t, float>>;  // columns and weights
using Sums = std::map<int32_t, Terms>;                 // by destination

float WeightAt(const Values& values, int64_t index) {
  return TypeOf(values) ? std::get<std::vector<float>>(values).at(index) : 1;
}

void ExpectRowsOf(const Csr& matrix, Sums sums, const std::vector<SplitRow>& split_rows) {
  for (const SplitRow& split : split_rows) {
    ASSERT_FALSE(sums.contains(split.row));
    for (int32_t i = 0; i < split.partials; ++i) {
      const Terms part = sums.at(matrix.rows + split.first_partial + i);
      sums[split.row].insert(sums[split.row].end(), part.begin(), part.end());
    }
    EXPECT_EQ(split.entries, sums[split.row].size());
  }
  for (int32_t row = 0; row < matrix.rows; ++row) {
    Terms expected;
    for (int32_t i = matrix.offsets[row]; i < matrix.offsets[row + 1]; ++i) {
      expected.emplace_back(matrix.columns[i], WeightAt(matrix.values, i));
    }
    std::ranges::sort(expected);
    std::ranges::sort(sums.at(row));
    ASSERT_TRUE(sums.at(row) == expected) << "row " << row;
  }
}

Sums Interpret(const GatherProgram& program) {
  Sums stored;
  for (size_t bundle = 0; bundle + 1 < program.bundle_offsets.size(); ++bundle) {
    std::array<Terms, GatherProgram::kStrands> strands;
    for (int step = program.bundle_offsets[bundle] * GatherProgram::kBatchSteps;
         step < program.bundle_offsets[bundle + 1] * GatherProgram::kBatchSteps; ++step) {
      for (int s = GatherProgram::kStrands - 1; s >= 0; --s) {
        const int64_t position = GatherProgram::PositionOf(step, s);
        const int32_t word = program.words.at(position);
        if (word >= 0) strands[s].emplace_back(word, WeightAt(program.values, position));
        if (word >= GatherProgram::kSkip) continue;
        EXPECT_EQ((step + 1) % GatherProgram::kGroupSteps, 0);
        auto& to =
            word == GatherProgram::kJoin ? strands[0] : stored[GatherProgram::Destination(word)];
        to.insert(to.end(), strands[s].begin(), strands[s].end());
        strands[s].clear();
      }
    }
  }
  return stored;
}

Sums Interpret(const Tiles& tiles, const Schedule& schedule) {
  const TilesView view{schedule.tasks.data(), schedule.rows.data(), tiles.stages.data(),
                       tiles.bitmaps.data(),
                       tiles.parcels.empty() ? nullptr : tiles.parcels.data()};
  Sums stored;
  for (int64_t task = 0; task < std::ssize(schedule.tasks); ++task) {
    const auto [first, stages] = schedule.tasks[task];
    for (int r = 0; r < tiles.window_rows; ++r) {
      const int32_t destination = schedule.rows[task * tiles.window_rows + r].destination;
      if (destination < 0) continue;
      Terms& terms = stored[destination];
      view.ForEachEntry(task, r,
                        [&](int32_t column, float weight) { terms.emplace_back(column, weight); });
    }
    if (stages <= 1) continue;
    EXPECT_NE(tiles.stages[first + stages - 1].contents.bands, 0) << "weights without their tile";
  }
  return stored;
}

TEST(Formats, HoldEveryEntryOnce) {
  std::mt19937 random(5);  // NOLINT(bugprone-random-generator-seed): tests repeat
  for (const MatrixRecipe& recipe : EveryShape()) {
    for (const auto value_type : {std::optional<DType>(), {DType::kFloat32}}) {
      SCOPED_TRACE(recipe.name);
      const Csr matrix = RandomMatrix(recipe, random, value_type);
      std::vector<int32_t> order = ExtendOrder({}, matrix.rows);
      std::ranges::shuffle(order, random);

      std::vector<SplitRow> split_rows;
      const GatherProgram program = BuildGatherProgram(matrix, order, {16, 15, 124}, split_rows);
      ExpectRowsOf(matrix, Interpret(program), split_rows);

      const Tiles tiles =
          BuildTiles(matrix, order, value_type ? Tiles::kWindowRows : Tiles::kTallRows, 1);
      for (const auto share_out : {QueueTasks, DealTasks}) {
        const Schedule schedule = share_out(matrix, tiles, 7, {});
        ExpectRowsOf(matrix, Interpret(tiles, schedule), schedule.split_rows);
      }
      for (const Tiles::Stage& stage : tiles.stages) {
        ASSERT_LE(stage.contents.blocks, WeightParcel::kMostBlocks);
      }
    }
  }
}

TEST(MarkLastUses, LooksToTheEndOfTheNextPeriod) {
  std::vector<int32_t> fetches(96, -1);
  fetches[0] = fetches[3] = fetches[63] = 0;
  fetches[1] = fetches[64] = 1;
  fetches[2] = 2;
  EXPECT_THAT(MarkLastUses(fetches, 3, 32), ElementsAre(0b110, 1U << 31, 1));
}

TEST(Csr, SortsRowsAndKeepsRepeatsInTheirOrder) {
  std::vector<int32_t> origins;
  ASSERT_OK_AND_ASSIGN(const Csr matrix,
                       CsrFromCoordinates<int64_t>(3, 4, Indices{2, 0, 2, 2}, Indices{3, 1, 0, 3},
                                                   std::vector<float>{5, 6, 7, 8}, &origins));
  EXPECT_THAT(matrix.offsets, ElementsAre(0, 1, 1, 4));
  EXPECT_THAT(matrix.columns, ElementsAre(1, 0, 3, 3));
  EXPECT_THAT(std::get<std::vector<float>>(matrix.values), ElementsAre(6, 7, 5, 8));
  EXPECT_THAT(origins, ElementsAre(1, 2, 0, 3));
  const Csr transposed = Transpose(matrix);
  EXPECT_THAT(transposed.columns, ElementsAre(2, 0, 2, 2));
  EXPECT_THAT(std::get<std::vector<float>>(transposed.values), ElementsAre(7, 6, 5, 8));
}

TEST(Csr, SortsManyEntriesAsAStableSortDoes) {
  std::mt19937 random(6);  // NOLINT(bugprone-random-generator-seed): tests repeat
  Indices rows(100'000), columns(rows.size());
  for (int64_t& row : rows) row = random() % 300 * 2;
  for (int64_t& column : columns) column = random() % 200 * 3;
  std::vector<int32_t> origins, expected = ExtendOrder({}, rows.size());
  const std::vector<float> values(expected.begin(), expected.end());
  std::ranges::stable_sort(expected, {}, [&](int32_t i) { return std::pair(rows[i], columns[i]); });
  ASSERT_OK_AND_ASSIGN(const Csr matrix,
                       CsrFromCoordinates<int64_t>(601, 700, rows, columns, values, &origins));
  EXPECT_TRUE(origins == expected);
  ASSERT_OK_AND_ASSIGN(const Csr swapped,
                       CsrFromCoordinates<int64_t>(700, 601, columns, rows, values));
  const Csr transposed = Transpose(matrix);
  EXPECT_TRUE(transposed.offsets == swapped.offsets && transposed.columns == swapped.columns &&
              transposed.values == swapped.values);
}

TEST(Csr, IsSymmetricOnlyWithEqualValuesAndRepeats) {
  const auto symmetric = [](const Indices& rows, const Indices& columns, Values values = {}) {
    return IsSymmetric(CsrFromCoordinates<int64_t>(3, 3, rows, columns, std::move(values)).value());
  };
  EXPECT_TRUE(symmetric({0, 1, 2}, {1, 0, 2}, std::vector<double>{2, 2, 3}));
  EXPECT_FALSE(symmetric({0, 1}, {1, 0}, std::vector<double>{2, 3}));
  EXPECT_FALSE(symmetric({0, 0, 1}, {1, 1, 0}));
  EXPECT_FALSE(symmetric({0, 1, 2}, {1, 2, 0}));
}

TEST(Csr, FindsOneUnequalMirrorAmongMany) {
  constexpr int kNodes = 400;
  Csr matrix{kNodes, kNodes};
  std::vector<float> values;
  for (int cell = 0; cell < kNodes * kNodes; ++cell) {
    const int row = cell / kNodes, column = cell % kNodes;
    matrix.columns.push_back(column);
    values.push_back(row + column);
    if (column == kNodes - 1) matrix.offsets.push_back(cell + 1);
  }
  matrix.values = values;
  EXPECT_TRUE(IsSymmetric(matrix));
  for (const int cell : {1, kNodes / 2, kNodes * kNodes - 2}) {
    matrix.values = values;
    std::get<std::vector<float>>(matrix.values)[cell] = -1;
    EXPECT_FALSE(IsSymmetric(matrix)) << cell;
  }
}

TEST(Csr, NamesTheOffendingValue) {
  const auto refuses = [](int64_t rows, const Indices& offsets, const Indices& columns,
                          const char* text) {
    EXPECT_THAT(CsrFromCompressed<int64_t>(rows, 4, offsets, columns, {}),
                FailsWith(absl::StatusCode::kInvalidArgument, text));
  };
  refuses(2, {0, 1, 2}, {0, 4}, "column index 4 of entry 1");
  refuses(3, {0, 2, 1, 2}, {0, 1}, "fall from 2 to 1");
  refuses(2, {0, 1, 3}, {0, 1}, "run from 0 to 3");
  refuses(3, {0, 0, 1, 2, 2}, {0, 1, 2, 3, 0}, "are these COO row indices?");
  refuses(int64_t{1} << 40, {0}, {}, "1099511627776");
}

}  // namespace
}  // namespace tilegraph::kernels
