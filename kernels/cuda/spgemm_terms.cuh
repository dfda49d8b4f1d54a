#pragma once

#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_scan.cuh>
#include <type_traits>

#include "kernels/cuda/launch.cuh"
#include "kernels/format/spgemm_args.h"

// What the kernels of A·B share. Their parameter Sum is double or double2 for a weighted product,
// Tally for a binary one, whose terms are all 1, and NoSum where they only count the entries.
namespace tilegraph::kernels::cuda {

using Tally = uint32_t;
struct NoSum {};

template <typename Sum>
inline constexpr bool kWeighted = std::is_same_v<Sum, double> || std::is_same_v<Sum, double2>;

inline constexpr int32_t kNone = INT32_MAX;

// Products are rounded before they are added, as on the CPU, so the same sums cancel to zero.
__device__ inline double Times(double a, double b) { return __dmul_rn(a, b); }
__device__ inline double2 Times(double2 a, double2 b) {
  return {Times(a.x, b.x) - Times(a.y, b.y), Times(a.x, b.y) + Times(a.y, b.x)};
}
__device__ inline double Plus(double a, double b) { return a + b; }
__device__ inline double2 Plus(double2 a, double2 b) { return {a.x + b.x, a.y + b.y}; }

__device__ inline void Store(const BlockEntries& product, int64_t entry, Tally sum) {
  static_cast<float*>(product.values)[entry] = sum;
}
__device__ inline void Store(const BlockEntries& product, int64_t entry, double sum) {
  product.SetValue(entry, sum, 0);
}
__device__ inline void Store(const BlockEntries& product, int64_t entry, double2 sum) {
  product.SetValue(entry, sum.x, sum.y);
}

// The first position in [begin, end) whose value is at least `bound`, or `end`.
__device__ inline int32_t LowerBound(const int32_t* sorted, int32_t begin, int32_t end,
                                     int32_t bound) {
  while (begin < end) {
    const int32_t middle = begin + (end - begin) / 2;
    if (sorted[middle] < bound) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

struct ColumnRange {
  int32_t low = 0, high = kNone;
};

// The entries, with columns in `range`, of the row of B that an entry of A multiplies.
__device__ inline int2 SpanOf(const Factors& args, int32_t a_entry, ColumnRange range = {}) {
  const int32_t row = __ldg(args.a.columns + a_entry);
  int32_t begin = __ldg(args.b.offsets + row), end = __ldg(args.b.offsets + row + 1);
  if (range.low > 0) begin = LowerBound(args.b.columns, begin, end, range.low);
  if (range.high < kNone) end = LowerBound(args.b.columns, begin, end, range.high);
  return {begin, end};
}

struct Term {
  __device__ int32_t Column(const SpgemmArgs& args) const {
    return __ldg(args.b.columns + b_entry);
  }
  template <typename Sum>
  __device__ Sum Value(const SpgemmArgs& args) const {
    const auto factor = [](const CsrView& matrix, int32_t entry) {
      return matrix.values ? __ldg(static_cast<const Sum*>(matrix.values) + entry) : Sum{1.0};
    };
    return Times(factor(args.a, a_entry), factor(args.b, b_entry));
  }

  int32_t index;  // in the order that the terms are added in
  int32_t a_entry, b_entry;
};

// The threads that work on one row: a whole block, or up to a warp of one. They call each method
// together.
template <int kThreads>
class RowTeam {
 public:
  static constexpr bool kIsBlock = kThreads > kWarpSize;

 private:
  using Scan =
      std::conditional_t<kIsBlock, cub::BlockScan<int32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>,
                         cub::WarpScan<int32_t, kThreads>>;

 public:
  struct Shared {
    // For each of the entries of A in hand: where its terms end, and from a term to its entry of B.
    int32_t term_ends[kThreads];
    int32_t shifts[kThreads];
    typename Scan::TempStorage scan;
  };

  __device__ RowTeam(const SpgemmArgs& args, int32_t row, Shared& shared)
      : args_(args),
        begin_(__ldg(args.a.offsets + row)),
        end_(__ldg(args.a.offsets + row + 1)),
        shared_(shared) {}

  __device__ static int member() { return threadIdx.x % kThreads; }
  __device__ int32_t begin() const { return begin_; }  // of the row of A
  __device__ int32_t end() const { return end_; }

  __device__ static void Sync() {
    if constexpr (kIsBlock) {
      __syncthreads();
    } else {
      __syncwarp(kWholeWarp >> (kWarpSize - kThreads) << (Lane() - member()));
    }
  }

  // The sum of `own` over the members before this one. Two calls need a Sync between them.
  __device__ int32_t SumBefore(int32_t own, int32_t& total) const {
    int32_t before = 0;
    Scan(shared_.scan).ExclusiveSum(own, before, total);
    return before;
  }

  // Calls visit(term) once for each term in `range`, between two Syncs. Each warp takes a stretch
  // of the terms, so it seldom has to search for the next entry of A.
  template <typename Visit>
  __device__ void ForEachTerm(ColumnRange range, Visit visit) const {
    constexpr int kLanes = kIsBlock ? kWarpSize : kThreads;
    ForEachHand(range, [&](Hand hand) {
      const uint32_t stretch = (hand.terms + kThreads - 1) / kThreads * kLanes;
      const uint32_t first = member() / kLanes * stretch, end = min(first + stretch, hand.terms);
      for (uint32_t term = first + member() % kLanes; term < end; term += kLanes) {
        visit(hand.Seek(term));
      }
    });
  }

  // The same in rounds, in each of which all members call visit(present, term) with the next terms.
  template <typename Visit>
  __device__ void ForEachTermInOrder(ColumnRange range, Visit visit) const {
    ForEachHand(range, [&](Hand hand) {
      for (uint32_t term = member(); term - member() < hand.terms; term += kThreads) {
        visit(term < hand.terms, term < hand.terms ? hand.Seek(term) : Term{});
      }
    });
  }

 private:
  // The terms of up to kThreads entries of A.
  struct Hand {
    // `term` never falls from one call to the next.
    __device__ Term Seek(int32_t term) {
      if (term >= owner_end) {
        if (shared.term_ends[++owner] <= term) {
          owner = LowerBound(shared.term_ends, owner + 1, entries, term + 1);
        }
        owner_end = shared.term_ends[owner];
        shift = shared.shifts[owner];
      }
      return {first_term + term, first_entry + owner, term + shift};
    }

    const Shared& shared;
    int32_t first_entry, entries, first_term;
    uint32_t terms;
    int32_t owner = -1, owner_end = 0, shift = 0;
  };

  template <typename Deal>
  __device__ void ForEachHand(ColumnRange range, Deal deal) const {
    for (int32_t first = begin_, dealt = 0; first < end_; first += kThreads) {
      const int entries = min(kThreads, end_ - first);
      const int2 span = member() < entries ? SpanOf(args_, first + member(), range) : int2{};
      int32_t terms = 0;
      const int32_t before = SumBefore(span.y - span.x, terms);
      shared_.term_ends[member()] = before + (span.y - span.x);
      shared_.shifts[member()] = span.x - before;
      Sync();
      deal(Hand{shared_, first, entries, dealt, static_cast<uint32_t>(terms)});
      dealt += terms;
      Sync();
    }
  }

  const SpgemmArgs& args_;
  const int32_t begin_, end_;
  Shared& shared_;
};

}  // namespace tilegraph::kernels::cuda
