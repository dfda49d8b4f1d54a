#include "kernels/format/tiles.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>

#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels {
namespace {

constexpr int kStageColumns = Tiles::kStageColumns;

// A column of a window, with a bit for each row that has an entry in it.
struct Column {
  int32_t index;
  std::array<uint64_t, 2> halves;
};

std::vector<Column> Squeeze(const Csr& matrix, std::span<const int32_t> rows) {
  std::vector<int64_t> cells;
  std::vector<size_t> row_ends = {0};
  for (size_t r = 0; r < rows.size(); ++r) {
    for (const int64_t column : matrix.Row(rows[r]))
      cells.push_back(column * Tiles::kWindowRows + r);
    row_ends.push_back(cells.size());
  }
  const auto end_of = [&](size_t r) { return cells.begin() + row_ends[std::min(r, rows.size())]; };
  for (size_t run = 1; run < rows.size(); run *= 2) {  // each row is sorted already
    for (size_t r = 0; r + run < rows.size(); r += 2 * run) {
      std::inplace_merge(end_of(r), end_of(r + run), end_of(r + 2 * run));
    }
  }

  std::vector<Column> columns;
  size_t first_copy = 0, repeat = 0;
  int64_t previous = -1;
  for (const int64_t cell : cells) {
    const auto index = static_cast<int32_t>(cell / Tiles::kWindowRows);
    const int r = cell % Tiles::kWindowRows;
    if (columns.empty() || columns.back().index != index) first_copy = columns.size();
    repeat = cell == previous ? repeat + 1 : 0;
    previous = cell;
    if (first_copy + repeat == columns.size()) columns.push_back({index, {}});
    columns[first_copy + repeat].halves[r / Tiles::kTileRows] |= uint64_t{1}
                                                                 << r % Tiles::kTileRows;
  }
  if (columns.empty()) columns.push_back({});  // so that every task has a stage
  return columns;
}

// Appends a task for these columns, without its window and partials.
void AddTask(std::span<Column> columns, Tiles& tiles) {
  const auto lacks = [](int half) {
    return [half](const Column& c) { return c.halves[half] == 0; };
  };
  const auto shared = std::stable_partition(columns.begin(), columns.end(), lacks(1));
  const auto lower = std::stable_partition(shared, columns.end(), std::not_fn(lacks(0)));
  Tiles::Task task{};
  task.first_stage = std::ssize(tiles.columns) / kStageColumns;
  task.stages = DivideUp(std::ssize(columns), kStageColumns);
  task.upper_end = DivideUp(lower - columns.begin(), kStageColumns);
  task.lower_begin = (shared - columns.begin()) / kStageColumns;
  task.first_tile = std::ssize(tiles.bitmaps) / Tiles::kTileWords;
  tiles.tasks.push_back(task);

  const int64_t count = task.upper_end + task.stages - task.lower_begin;
  tiles.bitmaps.resize(tiles.bitmaps.size() + count * Tiles::kTileWords);
  for (int i = 0; i < std::ssize(columns); ++i) {
    tiles.columns.push_back(columns[i].index);
    const int k = i % kStageColumns;
    for (int half = 0; half < 2; ++half) {
      const int64_t tile = task.TileOf(half, i / kStageColumns);
      for (uint64_t bits = columns[i].halves[half]; bits != 0; bits &= bits - 1) {
        const int r = std::countr_zero(bits);
        tiles.bitmaps[tile * Tiles::kTileWords + Tiles::WordOf(r, k)] |= 1U << Tiles::BitOf(r, k);
      }
    }
  }
  while (tiles.columns.size() % kStageColumns != 0) {  // no bit is set for these
    tiles.columns.push_back(columns[tiles.columns.size() % columns.size()].index);
  }
}

Tiles TileWindow(const Csr& matrix, const Window& window) {
  std::vector<Column> columns = Squeeze(matrix, window.rows);
  const int64_t stages = DivideUp(std::ssize(columns), kStageColumns);
  const auto start_of = [&](int part) {
    return columns.begin() +
           std::min(stages * part / window.parts * kStageColumns, std::ssize(columns));
  };
  Tiles tiles;
  for (int part = 0; part < window.parts; ++part)
    AddTask({start_of(part), start_of(part + 1)}, tiles);
  return tiles;
}

}  // namespace

Tiles BuildTiles(const Csr& matrix, std::span<const Window> windows,
                 std::vector<SplitRow>& split_rows) {
  std::vector<Tiles> built(windows.size());
#pragma omp parallel for schedule(dynamic) if (windows.size() > 1)
  for (size_t w = 0; w < windows.size(); ++w) built[w] = TileWindow(matrix, windows[w]);

  Tiles tiles;
  size_t columns = 0, words = 0;
  for (const Tiles& window : built) {
    columns += window.columns.size();
    words += window.bitmaps.size();
  }
  tiles.columns.reserve(columns);
  tiles.bitmaps.reserve(words);
  for (int32_t w = 0; w < std::ssize(windows); ++w) {
    const int32_t parts = windows[w].parts;
    int32_t partial = CountPartials(split_rows);
    for (Tiles::Task task : built[w].tasks) {
      task.first_stage += std::ssize(tiles.columns) / kStageColumns;
      task.first_tile += std::ssize(tiles.bitmaps) / Tiles::kTileWords;
      task.window = w;
      task.first_partial = partial++;
      task.parts = parts;
      tiles.tasks.push_back(task);
    }
    for (const int32_t row : windows[w].rows) {
      const int32_t entries = std::ssize(matrix.Row(row));
      tiles.rows.push_back({row, entries});
      if (parts > 1) split_rows.push_back({row, CountPartials(split_rows), parts, entries});
    }
    tiles.rows.resize((size_t{1} + w) * Tiles::kWindowRows, {-1, 0});
    tiles.columns.insert(tiles.columns.end(), built[w].columns.begin(), built[w].columns.end());
    tiles.bitmaps.insert(tiles.bitmaps.end(), built[w].bitmaps.begin(), built[w].bitmaps.end());
    built[w] = {};
  }
  return tiles;
}

}  // namespace tilegraph::kernels
