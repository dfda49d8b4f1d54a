#include "kernels/format/tiles.h"

#include <algorithm>
#include <array>

#include "common/large_vector.h"
#include "kernels/format/weight_of.h"

namespace tilegraph::kernels {
namespace {

constexpr int kStageColumns = Tiles::kStageColumns;
constexpr int kWindowRows = Tiles::kWindowRows;
constexpr int kBands = kWindowRows / Tiles::kBandRows;

template <typename T>
void Append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

// The strip as it is once its streams follow those of `tiles`.
Tiles::Strip After(const Tiles& tiles, Tiles::Strip strip) {
  strip.first_tile += std::ssize(tiles.bitmaps) / Tiles::kStripWords;
  strip.first_packet += std::ssize(tiles.weights) / Tiles::kPacketWeights;
  return strip;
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

  // Those of the upper band come first, then those of both, then those of the lower.
  int Rank() const { return static_cast<int>(bands[0] == 0) + static_cast<int>(bands[1] != 0); }
};

std::vector<Column> Squeeze(const Csr& matrix, std::span<const int32_t> rows) {
  std::vector<int64_t> cells;
  std::vector<size_t> row_ends = {0};
  for (size_t r = 0; r < rows.size(); ++r) {
    for (const int64_t column : matrix.Row(rows[r])) cells.push_back(column * kWindowRows + r);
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
    const auto index = static_cast<int32_t>(cell / kWindowRows);
    const int r = cell % kWindowRows;
    if (columns.empty() || columns.back().index != index) first_copy = columns.size();
    repeat = cell == previous ? repeat + 1 : 0;
    previous = cell;
    if (first_copy + repeat == columns.size()) columns.push_back({.index = index});
    columns[first_copy + repeat].bands[r / Tiles::kBandRows] |= uint64_t{1} << r % Tiles::kBandRows;
  }
  if (columns.empty()) columns.push_back({});  // so that every task has a stage
  return columns;
}

// Empty for a binary matrix.
std::vector<float> WeightsByColumn(const Csr& matrix, std::span<const int32_t> rows, float factor,
                                   std::span<Column> columns) {
  std::vector<float> weights;
  if (matrix.binary()) return weights;
  const CsrView view = matrix.view();
  std::array<int32_t, kWindowRows> next{};
  std::ranges::transform(rows, next.begin(), [&](int32_t row) { return matrix.offsets[row]; });
  for (Column& column : columns) {
    column.first_weight = std::ssize(weights);
    column.ForEachRow(
        [&](int r) { weights.push_back(WeightOf<double>(view, next[r]++) * factor); });
  }
  return weights;
}

// Turns a task's columns into its strips, a stage at a time.
class StripWriter {
 public:
  explicit StripWriter(std::span<const float> weights)
      : weights_(weights), cells_(weights.empty() ? 0 : words_.size()) {}

  void AddStage(int stage, std::span<const Column* const> columns) {
    std::ranges::fill(words_, 0);
    std::array<bool, kBands> tiled{};
    for (int k = 0; k < std::ssize(columns); ++k) {
      int32_t next_weight = columns[k]->first_weight;
      columns[k]->ForEachRow([&](int r) {
        const int word = Tiles::WordOf(r, k), bit = Tiles::BitOf(r, k);
        tiled[r / Tiles::kBandRows] = true;
        words_[word] |= 1U << bit;
        if (!weights_.empty()) cells_[word][bit] = weights_[next_weight++];
      });
    }
    for (int strip = 0; strip < std::ssize(streams_); ++strip) {
      if (tiled[strip * Tiles::kStripRows / Tiles::kBandRows]) AddTile(stage, strip);
    }
  }

  void MoveTo(Tiles& tiles) {
    for (Stream& stream : streams_) {
      tiles.strips.push_back(After(tiles, stream.strip));
      Append(tiles.bitmaps, stream.words);
      Append(tiles.weights, stream.weights);
      stream = {};
    }
  }

 private:
  struct Stream {
    Tiles::Strip strip{};
    std::vector<uint32_t> words;
    std::vector<float> weights;
  };

  void AddTile(int stage, int strip) {
    Stream& stream = streams_[strip];
    stream.strip.tiled[stage / 32] |= 1U << stage % 32;
    const int first = strip * Tiles::kStripWords, end = first + Tiles::kStripWords;
    stream.words.insert(stream.words.end(), words_.begin() + first, words_.begin() + end);
    if (weights_.empty()) return;
    for (int word = first; word < end; ++word) {
      const size_t filled = stream.weights.size() + Tiles::PlacesFor(std::popcount(words_[word]));
      for (uint32_t bits = words_[word]; bits != 0; bits &= bits - 1) {
        stream.weights.push_back(cells_[word][std::countr_zero(bits)]);
      }
      stream.weights.resize(filled);
    }
    stream.weights.resize(RoundUp(std::ssize(stream.weights), Tiles::kPacketWeights));
  }

  std::span<const float> weights_;
  std::array<Stream, Tiles::kStrips> streams_;
  std::array<uint32_t, Tiles::kStrips * Tiles::kStripWords> words_{};  // of this stage
  std::vector<std::array<float, 32>> cells_;  // its weights, by word and bit
};

// Appends a task for these columns, without its window and partials.
void AddTask(std::span<const Column> columns, StripWriter& strips, Tiles& tiles) {
  std::array<std::vector<const Column*>, 3> by_rank;
  for (const Column& column : columns) by_rank[column.Rank()].push_back(&column);
  std::vector<const Column*> ordered;
  for (const auto& alike : by_rank) Append(ordered, alike);

  const int stages = DivideUp(std::ssize(columns), kStageColumns);
  tiles.tasks.push_back({.first_stage = static_cast<int32_t>(tiles.columns.size() / kStageColumns),
                         .stages = stages});
  for (int stage = 0; stage < stages; ++stage) {
    const std::span rest = std::span(ordered).subspan(stage * kStageColumns);
    strips.AddStage(stage, rest.first(std::min<size_t>(rest.size(), kStageColumns)));
    // No bit is set for the repeats.
    for (int k = 0; k < kStageColumns; ++k)
      tiles.columns.push_back(rest[k < rest.size() ? k : k % rest.size()]->index);
  }
  strips.MoveTo(tiles);
}

Tiles TileWindow(const Csr& matrix, const Window& window, float weight_factor) {
  std::vector<Column> columns = Squeeze(matrix, window.rows);
  const std::vector<float> weights = WeightsByColumn(matrix, window.rows, weight_factor, columns);
  const int64_t stages = DivideUp(std::ssize(columns), kStageColumns);
  const auto start_of = [&](int part) {
    return columns.begin() +
           std::min(stages * part / window.parts * kStageColumns, std::ssize(columns));
  };
  Tiles tiles;
  StripWriter strips(weights);
  for (int part = 0; part < window.parts; ++part) {
    AddTask({start_of(part), start_of(part + 1)}, strips, tiles);
  }
  return tiles;
}

template <typename T>
void ReserveFor(std::span<const Tiles> parts, std::vector<T> Tiles::* array, size_t spare,
                Tiles& whole) {
  size_t size = spare;
  for (const Tiles& part : parts) size += (part.*array).size();
  ReserveLarge(whole.*array, size);
}

}  // namespace

Tiles BuildTiles(const Csr& matrix, std::span<const Window> windows, float weight_factor,
                 std::vector<SplitRow>& split_rows) {
  std::vector<Tiles> built(windows.size());
#pragma omp parallel for schedule(dynamic) if (windows.size() > 1)
  for (size_t w = 0; w < windows.size(); ++w) {
    built[w] = TileWindow(matrix, windows[w], weight_factor);
  }

  Tiles tiles;
  ReserveFor(built, &Tiles::columns, 0, tiles);
  ReserveFor(built, &Tiles::bitmaps, 0, tiles);
  ReserveFor(built, &Tiles::weights, Tiles::kSpareWeights, tiles);
  for (int32_t w = 0; w < std::ssize(windows); ++w) {
    const int32_t parts = windows[w].parts;
    int32_t partial = CountPartials(split_rows);
    for (Tiles::Task task : built[w].tasks) {
      task.first_stage += std::ssize(tiles.columns) / kStageColumns;
      task.window = w;
      task.first_partial = partial++;
      task.parts = parts;
      tiles.tasks.push_back(task);
    }
    for (const Tiles::Strip& strip : built[w].strips) tiles.strips.push_back(After(tiles, strip));
    for (const int32_t row : windows[w].rows) {
      const int32_t entries = std::ssize(matrix.Row(row));
      tiles.rows.push_back({row, entries});
      if (parts > 1) split_rows.push_back({row, CountPartials(split_rows), parts, entries});
    }
    tiles.rows.resize((size_t{1} + w) * kWindowRows, {-1, 0});
    Append(tiles.columns, built[w].columns);
    Append(tiles.bitmaps, built[w].bitmaps);
    Append(tiles.weights, built[w].weights);
    built[w] = {};
  }
  if (!tiles.weights.empty()) tiles.weights.resize(tiles.weights.size() + Tiles::kSpareWeights);
  return tiles;
}

}  // namespace tilegraph::kernels
