#include "kernels/format/tiles.h"

#include <algorithm>
#include <array>

#include "common/large_vector.h"
#include "kernels/format/arithmetic.h"
#include "kernels/format/weight_of.h"

namespace tilegraph::kernels {
namespace {

constexpr int kStageColumns = Tiles::kStageColumns;
constexpr int kTallRows = Tiles::kTallRows;
constexpr int kBands = Tiles::kMostBands;

template <typename T>
void Append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

// A column of a window, with a bit for each row that has an entry in it.
struct Column {
  int32_t index;
  int32_t first_weight;  // among the window's, which go column by column
  std::array<uint64_t, kBands> bands;

  template <typename Visit>
  void ForEachRow(Visit visit) const {
    for (int band = 0; band < kBands; ++band) {
      for (uint64_t bits = bands[band]; bits != 0; bits &= bits - 1) {
        visit(band * Tiles::kBandRows + std::countr_zero(bits));
      }
    }
  }

  // Of its set of bands in the Gray code, in which each set differs from the next by one band.
  int Rank() const {
    int rank = 0;
    for (int band = kBands - 1; band >= 0; --band)
      rank = rank * 2 + (rank % 2 ^ (bands[band] != 0));
    return rank;
  }
};

std::vector<Column> Squeeze(const Csr& matrix, std::span<const int32_t> rows) {
  std::vector<int64_t> cells;
  std::vector<size_t> row_ends = {0};
  for (size_t r = 0; r < rows.size(); ++r) {
    for (const int64_t column : matrix.Row(rows[r])) cells.push_back(column * kTallRows + r);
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
    const auto index = static_cast<int32_t>(cell / kTallRows);
    const int r = cell % kTallRows;
    if (columns.empty() || columns.back().index != index) first_copy = columns.size();
    repeat = cell == previous ? repeat + 1 : 0;
    previous = cell;
    if (first_copy + repeat == columns.size()) columns.push_back({.index = index});
    columns[first_copy + repeat].bands[r / Tiles::kBandRows] |= uint64_t{1} << r % Tiles::kBandRows;
  }
  return columns;
}

// Empty for a binary matrix.
std::vector<float> WeightsByColumn(const Csr& matrix, std::span<const int32_t> rows, float factor,
                                   std::span<Column> columns) {
  std::vector<float> weights;
  if (matrix.binary()) return weights;
  const CsrView view = matrix.view();
  std::array<int32_t, kTallRows> next{};
  std::ranges::transform(rows, next.begin(), [&](int32_t row) { return matrix.offsets[row]; });
  for (Column& column : columns) {
    column.first_weight = std::ssize(weights);
    column.ForEachRow(
        [&](int r) { weights.push_back(WeightOf<double>(view, next[r]++) * factor); });
  }
  return weights;
}

// The columns of one stage.
using Columns = std::span<const Column* const>;

// How many more tiles the first four warps have in it than the others.
int Imbalance(Columns stage) {
  int imbalance = 0;
  for (int band = 0; band < kBands; ++band) {
    const auto uses_band = [&](const Column* column) { return column->bands[band] != 0; };
    if (std::ranges::any_of(stage, uses_band)) imbalance += band % 2 == 0 ? 1 : -1;
  }
  return imbalance;
}

// Groups columns that the same bands use into stages, and orders those.
std::vector<Columns> StagesOf(std::span<const Column> columns,
                              std::vector<const Column*>& ordered) {
  std::array<std::vector<const Column*>, 1 << kBands> by_rank;
  for (const Column& column : columns) by_rank[column.Rank()].push_back(&column);
  for (const auto& alike : by_rank) Append(ordered, alike);

  std::vector<std::pair<int, Columns>> sorted;
  // Even a window without columns has a stage, so that its zeros are stored.
  for (Columns rest = ordered; !rest.empty() || sorted.empty();) {
    const Columns stage = rest.first(std::min<size_t>(rest.size(), kStageColumns));
    sorted.emplace_back(Imbalance(stage), stage);
    rest = rest.subspan(stage.size());
  }
  std::ranges::stable_sort(sorted, {}, &std::pair<int, Columns>::first);
  // From both ends in turn, so that all warps have work all along.
  std::vector<Columns> stages(sorted.size());
  for (size_t i = 0; i < sorted.size(); ++i) {
    stages[i] = sorted[i % 2 == 0 ? i / 2 : sorted.size() - 1 - i / 2].second;
  }
  return stages;
}

class StageWriter {
 public:
  StageWriter(bool weighted, std::span<const float> weights, Tiles& tiles)
      : weighted_(weighted), weights_(weights), tiles_(tiles) {}

  void Add(Columns columns) {
    Tiles::Stage stage{};
    std::array<uint32_t, kBands * Tiles::kTileWords> words{};
    uint32_t bands = 0;
    for (int k = 0; k < std::ssize(columns); ++k) {
      stage.columns[k] = columns[k]->index;
      int32_t next_weight = columns[k]->first_weight;
      columns[k]->ForEachRow([&](int r) {
        bands |= 1U << r / Tiles::kBandRows;
        words[Tiles::WordOf(r, k)] |= 1U << Tiles::BitOf(r, k);
        if (weighted_) packer_.Add(r, k, weights_[next_weight++]);
      });
    }
    // No bit is set for the repeats.
    for (size_t k = columns.size(); k < kStageColumns; ++k) {
      stage.columns[k] = stage.columns[k - columns.size()];
    }
    stage.contents.first_tile = std::ssize(tiles_.bitmaps) / Tiles::kTileWords;
    for (int band = 0; band < kBands; ++band) {
      const auto* tile = words.data() + band * Tiles::kTileWords;
      if ((bands >> band & 1) == 0) continue;
      tiles_.bitmaps.insert(tiles_.bitmaps.end(), tile, tile + Tiles::kTileWords);
    }
    for (bool more = true; more;) {
      stage.contents.first_block = std::ssize(tiles_.parcels);
      more = weighted_ && packer_.Pack(tiles_.parcels);
      stage.contents.blocks = std::ssize(tiles_.parcels) - stage.contents.first_block;
      stage.contents.bands = more ? 0 : bands;
      tiles_.stages.push_back(stage);
    }
  }

 private:
  bool weighted_;
  std::span<const float> weights_;
  Tiles& tiles_;
  ParcelPacker packer_;
};

Tiles TileWindow(const Csr& matrix, std::span<const int32_t> rows, float weight_factor) {
  std::vector<Column> columns = Squeeze(matrix, rows);
  const std::vector<float> weights = WeightsByColumn(matrix, rows, weight_factor, columns);
  Tiles tiles;
  StageWriter writer(!matrix.binary(), weights, tiles);
  std::vector<const Column*> ordered;
  for (const Columns stage : StagesOf(columns, ordered)) writer.Add(stage);
  return tiles;
}

void AppendWindow(Tiles window, Tiles& tiles) {
  for (Tiles::Stage& stage : window.stages) {
    stage.contents.first_tile += std::ssize(tiles.bitmaps) / Tiles::kTileWords;
    stage.contents.first_block += std::ssize(tiles.parcels);
  }
  Append(tiles.stages, window.stages);
  Append(tiles.bitmaps, window.bitmaps);
  Append(tiles.parcels, window.parcels);
  tiles.first_stages.push_back(std::ssize(tiles.stages));
}

template <typename T>
void ReserveFor(std::span<const Tiles> parts, std::vector<T> Tiles::* array, Tiles& whole) {
  size_t size = 0;
  for (const Tiles& part : parts) size += (part.*array).size();
  ReserveLarge(whole.*array, size);
}

}  // namespace

Tiles BuildTiles(const Csr& matrix, std::span<const int32_t> rows, int window_rows,
                 float weight_factor) {
  std::vector<Tiles> windows(DivideUp(std::ssize(rows), window_rows));
#pragma omp parallel for schedule(dynamic) if (windows.size() > 1)
  for (size_t w = 0; w < windows.size(); ++w) {
    const std::span rest = rows.subspan(w * window_rows);
    windows[w] =
        TileWindow(matrix, rest.first(std::min<size_t>(rest.size(), window_rows)), weight_factor);
  }

  Tiles tiles{.window_rows = window_rows, .rows = {rows.begin(), rows.end()}};
  ReserveFor(windows, &Tiles::stages, tiles);
  ReserveFor(windows, &Tiles::bitmaps, tiles);
  ReserveFor(windows, &Tiles::parcels, tiles);
  for (Tiles& window : windows) AppendWindow(std::move(window), tiles);
  return tiles;
}

}  // namespace tilegraph::kernels
