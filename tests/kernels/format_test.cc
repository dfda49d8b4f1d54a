// Reads each format back on the host, so that it is checked without a GPU.
#include <algorithm>
#include <array>
#include <map>

#include "kernels/format/gather_program.h"
#include "kernels/format/tiles.h"
#include "kernels/plan/locality.h"
#include "tests/kernels/random_matrix.h"
#include "tests/support/status.h"

namespace tilegraph::kernels {
namespace {

using testing::ElementsAre;
using Indices = std::vector<int64_t>;
using Sums = std::map<int32_t, std::vector<int32_t>>;  // the columns that reach each destination

void ExpectRowsOf(const Csr& matrix, Sums sums, const std::vector<SplitRow>& split_rows) {
  for (const SplitRow& split : split_rows) {
    ASSERT_FALSE(sums.contains(split.row));
    for (int32_t i = 0; i < split.partials; ++i) {
      const std::vector<int32_t> part = sums.at(matrix.rows + split.first_partial + i);
      sums[split.row].insert(sums[split.row].end(), part.begin(), part.end());
    }
    EXPECT_EQ(split.entries, sums[split.row].size());
  }
  for (int32_t row = 0; row < matrix.rows; ++row) {
    std::ranges::sort(sums.at(row));
    ASSERT_TRUE(std::ranges::equal(sums.at(row), matrix.Row(row))) << "row " << row;
  }
}

Sums Interpret(const GatherProgram& program) {
  Sums stored;
  for (size_t bundle = 0; bundle + 1 < program.bundle_offsets.size(); ++bundle) {
    std::array<std::vector<int32_t>, GatherProgram::kStrands> strands;
    for (int step = program.bundle_offsets[bundle] * GatherProgram::kBatchSteps;
         step < program.bundle_offsets[bundle + 1] * GatherProgram::kBatchSteps; ++step) {
      for (int s = GatherProgram::kStrands - 1; s >= 0; --s) {
        const int32_t word = program.words.at(GatherProgram::PositionOf(step, s));
        if (word >= 0) strands[s].push_back(word);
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

Sums Interpret(const Tiles& tiles, int32_t rows) {
  Sums stored;
  for (const Tiles::Task& task : tiles.tasks) {
    for (int r = 0; r < Tiles::kWindowRows; ++r) {
      const int32_t row = tiles.rows[task.window * Tiles::kWindowRows + r].row;
      if (row < 0) continue;
      auto& to = stored[task.parts > 1 ? rows + task.first_partial + r * task.parts : row];
      const int half = r / Tiles::kTileRows, within = r % Tiles::kTileRows;
      for (int i = 0; i < task.stages * Tiles::kStageColumns; ++i) {
        const int stage = i / Tiles::kStageColumns, k = i % Tiles::kStageColumns;
        if (!task.HasTile(half, stage)) continue;
        const uint32_t word = tiles.bitmaps.at(task.TileOf(half, stage) * Tiles::kTileWords +
                                               Tiles::WordOf(within, k));
        if ((word >> Tiles::BitOf(within, k) & 1) != 0) {
          to.push_back(tiles.columns.at(task.first_stage * Tiles::kStageColumns + i));
        }
      }
    }
  }
  return stored;
}

TEST(Formats, HoldEveryEntryOnce) {
  std::mt19937 random(5);  // NOLINT(bugprone-random-generator-seed): tests repeat
  for (const MatrixRecipe& recipe : EveryShape()) {
    SCOPED_TRACE(recipe.name);
    const Csr matrix = RandomMatrix(recipe, random);
    std::vector<int32_t> order = ExtendOrder({}, matrix.rows);
    std::ranges::shuffle(order, random);

    std::vector<SplitRow> split_rows;
    const GatherProgram program = BuildGatherProgram(matrix, order, {16, 15, 124}, split_rows);
    ExpectRowsOf(matrix, Interpret(program), split_rows);

    std::vector<Window> windows;
    for (const RowGroup& group : MeasureGroups(matrix, order, Tiles::kWindowRows)) {
      windows.push_back({group.rows, group.columns > 500 ? 3 : 1});
    }
    split_rows.clear();
    const Tiles tiles = BuildTiles(matrix, windows, split_rows);
    ExpectRowsOf(matrix, Interpret(tiles, matrix.rows), split_rows);
  }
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

TEST(Csr, IsSymmetricOnlyWithEqualValuesAndRepeats) {
  const auto symmetric = [](const Indices& rows, const Indices& columns, Values values = {}) {
    return IsSymmetric(CsrFromCoordinates<int64_t>(3, 3, rows, columns, std::move(values)).value());
  };
  EXPECT_TRUE(symmetric({0, 1, 2}, {1, 0, 2}, std::vector<double>{2, 2, 3}));
  EXPECT_FALSE(symmetric({0, 1}, {1, 0}, std::vector<double>{2, 3}));
  EXPECT_FALSE(symmetric({0, 0, 1}, {1, 1, 0}));
  EXPECT_FALSE(symmetric({0, 1, 2}, {1, 2, 0}));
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
