#include "kernels/format/gather_program.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>
#include <utility>

#include "common/large_vector.h"
#include "kernels/format/arithmetic.h"
#include "kernels/format/if_weighted.h"

namespace tilegraph::kernels {
namespace {

constexpr int kStrands = GatherProgram::kStrands;
constexpr int64_t kChunkEntries = 1 << 17;
// Short rows wait to be sorted into quads, but not so long that they lose their neighbours.
constexpr size_t kMaxWaitingRows = 64;
constexpr int64_t kMaxWaitingSteps = 512;

// Entries whose sum goes to one destination.
struct Piece {
  int32_t begin, count, destination;
};

// A piece at its place in the program.
struct Placement {
  Piece piece;
  bool joint;  // on all strands
  int strand;
  int64_t first_step, store_step;
};

// Lays pieces out as quads and joint rows, and those as bundles.
class Packer {
 public:
  explicit Packer(GatherShape shape) : shape_(shape) {}

  void Add(const Piece& piece) {
    if (piece.count > shape_.strand_entries) {
      Place({&piece, 1}, /*joint=*/true);
    } else {
      waiting_.push_back(piece);
    }
    if (waiting_.size() >= kMaxWaitingRows || steps - waiting_since_ >= kMaxWaitingSteps) {
      PlaceWaiting(waiting_.size() / kStrands * kStrands);
    }
  }

  void Finish() {
    PlaceWaiting(waiting_.size());
    if (steps > (bundle_ends.empty() ? 0 : bundle_ends.back())) CloseBundle();
    steps = std::max(steps, NextBundleEnd() - shape_.bundle_steps);  // keeps later chunks in step
    if (!bundle_ends.empty()) bundle_ends.back() = steps;
  }

  std::vector<Placement> placements;
  std::vector<int64_t> bundle_ends;
  int64_t steps = 0;

 private:
  void PlaceWaiting(size_t count) {
    const std::span<Piece> pieces(waiting_.data(), count);
    std::ranges::sort(pieces, {}, [](const Piece& p) { return std::pair(-p.count, p.begin); });
    for (size_t i = 0; i < count; i += kStrands) {
      Place(pieces.subspan(i, std::min<size_t>(kStrands, count - i)), /*joint=*/false);
    }
    waiting_.erase(waiting_.begin(), waiting_.begin() + count);
    waiting_since_ = steps;
  }

  // The longest piece comes first.
  void Place(std::span<const Piece> pieces, bool joint) {
    const int64_t adds = joint ? DivideUp(pieces[0].count, kStrands) : pieces[0].count;
    const int64_t length = RoundUp(adds + 1, GatherProgram::kGroupSteps);
    for (int strand = 0; strand < std::ssize(pieces); ++strand) {
      placements.push_back({pieces[strand], joint, strand, steps, steps + length - 1});
    }
    steps += length;
    // Ending a bundle in the middle of a batch wastes a group, so that waits a little.
    const int slack = steps % GatherProgram::kBatchSteps == 0 ? 0 : shape_.bundle_steps / 2;
    if (steps < NextBundleEnd() + slack) return;
    while (steps >= NextBundleEnd()) CloseBundle();
  }

  int64_t NextBundleEnd() const { return (std::ssize(bundle_ends) + 1) * shape_.bundle_steps; }

  void CloseBundle() {
    steps = RoundUp(steps, GatherProgram::kBatchSteps);
    bundle_ends.push_back(steps);
  }

  GatherShape shape_;
  std::vector<Piece> waiting_;
  int64_t waiting_since_ = 0;
};

// Cuts the rows into pieces, in chunks that can be packed independently.
std::vector<std::vector<Piece>> CutRows(const Csr& matrix, std::span<const int32_t> rows,
                                        int piece_entries, std::vector<SplitRow>& split_rows) {
  std::vector<std::vector<Piece>> chunks(1);
  int64_t filled = 0;
  for (const int32_t row : rows) {
    if (filled >= kChunkEntries) {
      chunks.emplace_back();
      filled = 0;
    }
    const int32_t begin = matrix.offsets[row], count = matrix.offsets[row + 1] - begin;
    filled += count + 1;
    if (count <= piece_entries) {
      chunks.back().push_back({begin, count, row});
      continue;
    }
    int32_t partial = CountPartials(split_rows);
    split_rows.push_back(
        {row, partial, static_cast<int32_t>(DivideUp(count, piece_entries)), count});
    for (int64_t done = 0; done < count; done += piece_entries) {
      chunks.back().push_back({static_cast<int32_t>(begin + done),
                               static_cast<int32_t>(std::min<int64_t>(piece_entries, count - done)),
                               matrix.rows + partial++});
    }
  }
  return chunks;
}

// Orders the entries of a piece from the rarest columns, among the pieces near it, to the most
// common. A load costs twice the time if any strand misses the L1 cache, so the misses should share
// their steps.
class RarestFirst {
 public:
  RarestFirst(const Csr& matrix, std::span<const Placement> placements)
      : matrix_(matrix), placements_(placements) {}

  // Of the placement at `index`, which must not be below an earlier call's.
  std::span<const int32_t> EntriesOf(size_t index) {
    const Placement& place = placements_[index];
    for (;
         end_ < placements_.size() && placements_[end_].first_step < place.first_step + kStepsAhead;
         ++end_)
      Count(end_, 1);
    for (; placements_[begin_].first_step < place.first_step - kStepsBehind; ++begin_)
      Count(begin_, -1);
    std::array<int32_t, kMostUses + 2> starts{};
    const auto entries = std::views::iota(place.piece.begin, place.piece.begin + place.piece.count);
    for (const int32_t entry : entries) ++starts[RankOf(entry) + 1];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    ordered_.resize(place.piece.count);
    for (const int32_t entry : entries) ordered_[starts[RankOf(entry)]++] = entry;
    return ordered_;
  }

 private:
  static constexpr int kMostUses = 15;
  static constexpr int kStepsAhead = 256, kStepsBehind = 1024;  // about what L1 holds

  uint16_t& UsesOf(int32_t entry) {
    return uses_[static_cast<uint16_t>(matrix_.columns[entry] * 0x9E3779B1U >> 16)];
  }
  int RankOf(int32_t entry) { return std::min<int>(UsesOf(entry), kMostUses); }
  void Count(size_t index, int change) {
    const Piece& piece = placements_[index].piece;
    for (int32_t i = 0; i < piece.count; ++i) UsesOf(piece.begin + i) += change;
  }

  const Csr& matrix_;
  std::span<const Placement> placements_;
  size_t begin_ = 0, end_ = 0;                                   // the placements that are counted
  std::vector<uint16_t> uses_ = std::vector<uint16_t>(1 << 16);  // by a hash of the column
  std::vector<int32_t> ordered_;
};

// `start` is the step at which the placement's chunk begins.
void Write(const Csr& matrix, const Placement& place, std::span<const int32_t> entries,
           int64_t start, GatherProgram& program) {
  const auto spread = [&](const auto& from, auto& to) {
    const int64_t first = start + place.first_step;
    for (int i = 0; i < place.piece.count; ++i) {
      to[place.joint ? GatherProgram::PositionOf(first + i / kStrands, i % kStrands)
                     : GatherProgram::PositionOf(first + i, place.strand)] = from[entries[i]];
    }
  };
  spread(matrix.columns, program.words);
  IfWeighted(program.values,
             [&]<typename Held>(Held& values) { spread(std::get<Held>(matrix.values), values); });
  const auto store = [&](int strand) -> int32_t& {
    return program.words[GatherProgram::PositionOf(start + place.store_step, strand)];
  };
  for (int strand = 1; place.joint && strand < kStrands; ++strand)
    store(strand) = GatherProgram::kJoin;
  store(place.strand) = GatherProgram::StoreWord(place.piece.destination);
}

}  // namespace

GatherProgram BuildGatherProgram(const Csr& matrix, std::span<const int32_t> rows,
                                 GatherShape shape, std::vector<SplitRow>& split_rows) {
  const auto chunks = CutRows(matrix, rows, shape.piece_entries, split_rows);
  std::vector<Packer> packed(chunks.size(), Packer(shape));
#pragma omp parallel for schedule(dynamic) if (chunks.size() > 1)
  for (size_t i = 0; i < chunks.size(); ++i) {
    packed[i].placements.reserve(chunks[i].size());
    for (const Piece& piece : chunks[i]) packed[i].Add(piece);
    packed[i].Finish();
  }

  GatherProgram program;
  std::vector<int64_t> starts = {0};
  for (const Packer& chunk : packed) {
    for (const int64_t end : chunk.bundle_ends) {
      program.bundle_offsets.push_back((starts.back() + end) / GatherProgram::kBatchSteps);
    }
    starts.push_back(starts.back() + chunk.steps);
  }
  program.words = LargeVector(starts.back() * kStrands, GatherProgram::kSkip);
  IfWeighted(matrix.values, [&]<typename T>(const std::vector<T>&) {
    program.values = LargeVector<T>(program.words.size());
  });
#pragma omp parallel for schedule(dynamic) if (chunks.size() > 1)
  for (size_t i = 0; i < chunks.size(); ++i) {
    const std::vector<Placement>& placements = packed[i].placements;
    RarestFirst order(matrix, placements);
    for (size_t k = 0; k < placements.size(); ++k) {
      Write(matrix, placements[k], order.EntriesOf(k), starts[i], program);
    }
  }
  return program;
}

}  // namespace tilegraph::kernels
