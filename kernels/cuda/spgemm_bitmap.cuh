#pragma once

#include <algorithm>
#include <climits>
#include <cuda/atomic>

#include "kernels/cuda/spgemm_terms.cuh"
#include "kernels/plan/gpu.h"

// Rows of A·B that have many terms. A thread block takes one row, a window of columns at a time,
// and marks the columns of its terms in a bitmap. The bits before a column then give its place in
// the row, so entries come out sorted, and no term is ever stored.
namespace tilegraph::kernels::cuda {

__device__ inline int DynamicSharedBytes() {
  int bytes = 0;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
  return bytes;
}

// The whole block calls each method together. The bitmap, its ranks and the sums share the block's
// dynamic memory, so a narrow window has room for more sums.
template <int kThreads, typename Sum>
class RowWindow {
  static constexpr int kWordBits = 32;
  static constexpr int kClaims = kWeighted<Sum> ? 2 * kThreads : 1;

 public:
  struct Shared {
    typename RowTeam<kThreads>::Shared team;
    int32_t claims[kClaims];  // kNone when free
    int32_t first_column, last_column;
  };

  __device__ RowWindow(const SpgemmArgs& args, int32_t row, Shared& shared, uint32_t* pool,
                       int pool_words)
      : args_(args),
        team_(args, row, shared.team),
        shared_(shared),
        bits_(pool),
        pool_words_(pool_words) {
    if constexpr (kWeighted<Sum>) {
      for (int claim = threadIdx.x; claim < kClaims; claim += kThreads)
        shared.claims[claim] = kNone;
    }
  }

  // Moves to the next columns that have terms, if there are any.
  __device__ bool Advance() {
    if (high_ > last_) return false;
    const int most_words = pool_words_ * 2 / 5;  // which leaves a fifth for the sums
    done_ = high_;
    if (args_.b.cols <= min(most_words, 8 * kThreads) * kWordBits) {  // not worth the search
      last_ = args_.b.cols - 1;
    } else {
      FindColumnsLeft();
    }
    words_ = min(most_words, (last_ - low_) / kWordBits + 1);
    high_ = ColumnOf(words_);
    return true;
  }

  // Finds the window's entries, and returns how many they are.
  __device__ int32_t Mark() {
    for (int word = threadIdx.x; word < words_; word += kThreads) bits_[word] = 0;
    team_.ForEachTerm(RangeOf(0, words_), [&](const Term& term) {
      const uint32_t place = term.Column(args_) - low_, bit = 1U << place % kWordBits;
      // Lanes that set bits of one word take turns, but they can all read it at once.
      uint32_t& word = bits_[place / kWordBits];
      const ::cuda::atomic_ref<uint32_t, ::cuda::thread_scope_block> shared_word(word);
      if ((shared_word.load(::cuda::memory_order_relaxed) & bit) == 0) atomicOr(&word, bit);
    });

    const int each = (words_ + kThreads - 1) / kThreads | 1;  // odd, so that banks do not conflict
    const int first = threadIdx.x * each, last = min(first + each, words_);
    int32_t own = 0, entries = 0;
    for (int word = first; word < last; ++word) own += __popc(bits_[word]);
    int32_t rank = team_.SumBefore(own, entries);
    if constexpr (!std::is_same_v<Sum, NoSum>) {
      for (int word = first; word < last; ++word) {
        ranks()[word] = rank;
        rank += __popc(bits_[word]);
      }
      if (threadIdx.x == 0) ranks()[words_] = entries;
    }
    __syncthreads();
    return entries;
  }

  // Writes the window's entries from `start` on, in parts whose sums fit in shared memory.
  __device__ void Write(int64_t start) {
    const int used = (2 * words_ + 4) / 4 * 4;  // so that the sums are aligned
    const int room = (pool_words_ - used) / (sizeof(Sum) * CHAR_BIT / kWordBits);
    for (int first = 0, end = 0; first < words_; first = end) {
      const int32_t full = ranks()[first] + room;
      end = ranks()[words_] <= full ? words_ : LowerBound(ranks(), first, words_, full + 1) - 1;
      WriteColumns(first, end, start, reinterpret_cast<int32_t*>(bits_ + used));
      WriteSums(first, end, start, reinterpret_cast<Sum*>(bits_ + used));
    }
  }

 private:
  // [words_ + 1]: how many bits the words before each have.
  __device__ int32_t* ranks() const { return reinterpret_cast<int32_t*>(bits_ + words_); }
  __device__ int32_t ColumnOf(int word) const { return low_ + word * kWordBits; }

  // Of the words [first, end). It is left open where no term lies beyond, which spares a search.
  __device__ ColumnRange RangeOf(int first, int end) const {
    return {first == 0 ? done_ : ColumnOf(first), ColumnOf(end) > last_ ? kNone : ColumnOf(end)};
  }

  __device__ int32_t RankOf(const Term& term) const {
    const uint32_t place = term.Column(args_) - low_, word = place / kWordBits;
    return ranks()[word] + __popc(bits_[word] & ((1U << place % kWordBits) - 1));
  }

  __device__ void FindColumnsLeft() {
    if (threadIdx.x == 0) shared_.first_column = kNone, shared_.last_column = 0;
    __syncthreads();
    for (int32_t entry = team_.begin() + threadIdx.x; entry < team_.end(); entry += kThreads) {
      const int2 span = SpanOf(args_, entry, {.low = done_});
      if (span.x == span.y) continue;
      atomicMin(&shared_.first_column, __ldg(args_.b.columns + span.x));
      atomicMax(&shared_.last_column, __ldg(args_.b.columns + span.y - 1));
    }
    __syncthreads();
    low_ = shared_.first_column;
    last_ = shared_.last_column;
  }

  // Through shared memory, so that the stores are coalesced.
  __device__ void WriteColumns(int first, int end, int64_t start, int32_t* columns) {
    const int32_t base = ranks()[first], count = ranks()[end] - base;
    for (int word = first + threadIdx.x; word < end; word += kThreads) {
      int32_t rank = ranks()[word] - base;
      for (uint32_t bits = bits_[word]; bits != 0; bits &= bits - 1) {
        columns[rank++] = ColumnOf(word) + __ffs(bits) - 1;
      }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += kThreads) {
      args_.product.columns[start + base + i] = columns[i];
    }
    __syncthreads();
  }

  __device__ void WriteSums(int first, int end, int64_t start, Sum* sums) {
    const int32_t base = ranks()[first], count = ranks()[end] - base;
    for (int i = threadIdx.x; i < count; i += kThreads) sums[i] = Sum{};
    if constexpr (kWeighted<Sum>) {
      team_.ForEachTermInOrder(RangeOf(first, end), [&](bool present, const Term& term) {
        AddInOrder(present, sums, present ? RankOf(term) - base : 0,
                   present ? term.Value<Sum>(args_) : Sum{});
      });
    } else {
      team_.ForEachTerm(RangeOf(first, end),
                        [&](const Term& term) { atomicAdd(sums + RankOf(term) - base, 1); });
    }
    for (int i = threadIdx.x; i < count; i += kThreads) {
      Store(args_.product, start + base + i, sums[i]);
    }
    __syncthreads();
  }

  // Threads that have terms for one sum take turns, the lowest first.
  __device__ void AddInOrder(bool waiting, Sum* sums, uint32_t rank, Sum term) {
    int32_t& claim = shared_.claims[rank % kClaims];
    do {
      if (waiting) atomicMin(&claim, threadIdx.x);
      __syncthreads();
      const bool turn = waiting && claim == threadIdx.x;
      __syncthreads();
      if (turn) {
        sums[rank] = Plus(sums[rank], term);
        claim = kNone;
        waiting = false;
      }
    } while (__syncthreads_or(waiting));
  }

  const SpgemmArgs& args_;
  const RowTeam<kThreads> team_;
  Shared& shared_;
  uint32_t* const bits_;
  const int pool_words_;
  int32_t done_ = 0;            // earlier windows had the columns below this one
  int32_t low_ = 0, high_ = 0;  // the window's columns
  int32_t last_ = kNone - 1;    // no term lies past this column
  int words_ = 0;
};

// Each row has at least one term.
template <int kThreads, int kPoolBytes>
struct BitmapRows {
  static constexpr int kBlockThreads = kThreads;

  template <typename Sum>
  __device__ static void Multiply(const SpgemmArgs& args, const int32_t* rows, int32_t /*count*/) {
    constexpr bool kCounts = std::is_same_v<Sum, NoSum>;
    __shared__ typename RowWindow<kThreads, Sum>::Shared shared;
    extern __shared__ uint4 pool[];
    const int32_t row = rows[blockIdx.x];
    RowWindow<kThreads, Sum> window(args, row, shared, reinterpret_cast<uint32_t*>(pool),
                                    DynamicSharedBytes() / sizeof(uint32_t));
    int64_t written = kCounts ? 0 : args.product.StartOf(row);
    while (window.Advance()) {
      const int32_t entries = window.Mark();
      if constexpr (!kCounts) window.Write(written);
      written += entries;
    }
    if (kCounts && threadIdx.x == 0) args.lengths[row] = written;
  }

  static Grid GridFor(int32_t rows, const Gpu& gpu) {
    constexpr int kOtherBytes = sizeof(typename RowWindow<kThreads, double>::Shared) + 2048;
    return {rows, kThreads, std::min(kPoolBytes, gpu.shared_bytes - kOtherBytes)};
  }
};

}  // namespace tilegraph::kernels::cuda
