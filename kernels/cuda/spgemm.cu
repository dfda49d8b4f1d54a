// A thread block takes one row of A·B, a window of columns at a time. It marks the columns of the
// row's terms in a bitmap in shared memory. The bits before a column then give its place in the
// row, so entries come out sorted, and no term is ever stored.
#include <cub/block/block_scan.cuh>

#include "kernels/cuda/algebra.h"
#include "kernels/cuda/launch.cuh"

namespace tilegraph::kernels::cuda {
namespace {

constexpr int kWordBits = 32;
constexpr int32_t kNone = INT32_MAX;

// Rows of a few terms take a warp each, and others kWideThreads.
constexpr int kWideThreads = 256;
constexpr int64_t kNarrowMeanTerms = 256;
constexpr int64_t kNarrowMostTerms = 8192;

// Products are rounded before they are added, as on the CPU, so the same sums cancel to zero.
__device__ double Times(double a, double b) { return __dmul_rn(a, b); }
__device__ double2 Times(double2 a, double2 b) {
  return {Times(a.x, b.x) - Times(a.y, b.y), Times(a.x, b.y) + Times(a.y, b.x)};
}
__device__ double Plus(double a, double b) { return a + b; }
__device__ double2 Plus(double2 a, double2 b) { return {a.x + b.x, a.y + b.y}; }

template <typename T>
__device__ T ValueOf(const CsrView& matrix, int32_t entry) {
  return matrix.values ? static_cast<const T*>(matrix.values)[entry] : T{1.0};
}

// The first position in [begin, end) whose value is at least `bound`, or `end`.
__device__ int32_t LowerBound(const int32_t* sorted, int32_t begin, int32_t end, int32_t bound) {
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

// The whole block calls each method together. Each leaves shared memory free for the next.
template <int kThreads>
class RowWindow {
  static constexpr int kWords = 16 * kThreads;
  static constexpr int kClaims = 4 * kThreads;
  using Scan = cub::BlockScan<int32_t, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;

 public:
  struct Shared {
    uint32_t bits[kWords];
    int32_t ranks[kWords];          // how many bits the words before each have
    int32_t first_term[kThreads];   // of each of the entries of A in hand
    int32_t first_entry[kThreads];  // of B, for that term
    int32_t claims[kClaims];        // kNone when free
    int32_t first_column, last_column;
    typename Scan::TempStorage scan;
  };

  __device__ RowWindow(const SpgemmArgs& args, int32_t row, Shared& shared)
      : a_(args.a),
        b_(args.b),
        begin_(args.a.offsets[row]),
        end_(args.a.offsets[row + 1]),
        shared_(shared) {}

  // Moves to the next columns that have terms, if there are any.
  __device__ bool Advance() {
    if (high_ > last_) return false;
    if (thread_ == 0) shared_.first_column = kNone, shared_.last_column = -1;
    __syncthreads();
    int32_t first = kNone, last = -1;
    for (int32_t entry = begin_ + thread_; entry < end_; entry += kThreads) {
      const int2 span = SpanOf(entry, high_, kNone);
      if (span.x == span.y) continue;
      first = min(first, b_.columns[span.x]);
      last = max(last, b_.columns[span.y - 1]);
    }
    if (last >= 0) {
      atomicMin(&shared_.first_column, first);
      atomicMax(&shared_.last_column, last);
    }
    __syncthreads();
    low_ = shared_.first_column;
    last_ = shared_.last_column;
    if (last_ < 0) return false;
    words_ = min(kWords, (last_ - low_) / kWordBits + 1);
    high_ = low_ + words_ * kWordBits;
    return true;
  }

  // Finds the window's entries, and returns how many they are.
  __device__ int32_t Mark() {
    for (int word = thread_; word < words_; word += kThreads) shared_.bits[word] = 0;
    ForEachTerm([&](bool present, int32_t /*a_entry*/, int32_t b_entry) {
      if (!present) return;
      const int32_t place = b_.columns[b_entry] - low_;
      atomicOr(&shared_.bits[place / kWordBits], 1U << place % kWordBits);
    });

    const int each = (words_ + kThreads - 1) / kThreads | 1;  // odd, so that banks do not conflict
    const int first = thread_ * each, last = min(first + each, words_);
    int32_t own = 0, rank = 0, entries = 0;
    for (int word = first; word < last; ++word) own += __popc(shared_.bits[word]);
    Scan(shared_.scan).ExclusiveSum(own, rank, entries);
    for (int word = first; word < last; ++word) {
      shared_.ranks[word] = rank;
      rank += __popc(shared_.bits[word]);
    }
    __syncthreads();
    return entries;
  }

  template <typename T>
  __device__ void Write(int32_t* columns, T* sums) {
    for (int word = thread_; word < words_; word += kThreads) {
      int32_t rank = shared_.ranks[word];
      for (uint32_t bits = shared_.bits[word]; bits != 0; bits &= bits - 1) {
        columns[rank++] = low_ + word * kWordBits + __ffs(bits) - 1;
      }
    }
    if constexpr (std::is_same_v<T, double>) {
      if (a_.values == nullptr && b_.values == nullptr) {  // ones add up exactly in any order
        return ForEachTerm([&](bool present, int32_t /*a_entry*/, int32_t b_entry) {
          if (present) atomicAdd(sums + RankOf(b_entry), 1.0);
        });
      }
    }
    for (int claim = thread_; claim < kClaims; claim += kThreads) shared_.claims[claim] = kNone;
    ForEachTerm([&](bool present, int32_t a_entry, int32_t b_entry) {
      const T term = present ? Times(ValueOf<T>(a_, a_entry), ValueOf<T>(b_, b_entry)) : T{};
      AddInOrder(present, sums, present ? RankOf(b_entry) : 0, term);
    });
  }

 private:
  // The entries, with columns in [low, high), of the row of B that an entry of A multiplies.
  __device__ int2 SpanOf(int32_t a_entry, int32_t low, int32_t high) const {
    const int32_t row = a_.columns[a_entry];
    int32_t begin = b_.offsets[row], end = b_.offsets[row + 1];
    if (begin < end && low > 0 && b_.columns[begin] < low) {
      begin = LowerBound(b_.columns, begin, end, low);
    }
    if (begin < end && high <= last_) end = LowerBound(b_.columns, begin, end, high);
    return {begin, end};
  }

  // Deals the window's terms to the threads in order, however unequal the rows of B are. Every
  // thread calls visit(present, a_entry, b_entry) equally often, after at least one barrier.
  template <typename Visit>
  __device__ void ForEachTerm(Visit visit) {
    for (int32_t first = begin_; first < end_; first += kThreads) {
      const int held = min(kThreads, end_ - first);
      const int2 span = thread_ < held ? SpanOf(first + thread_, low_, high_) : int2{};
      int32_t terms = 0;
      Scan(shared_.scan).ExclusiveSum(span.y - span.x, shared_.first_term[thread_], terms);
      shared_.first_entry[thread_] = span.x;
      __syncthreads();
      int owner = 0;
      for (int32_t term = thread_; term - thread_ < terms; term += kThreads) {
        if (owner + 1 < held && shared_.first_term[owner + 1] <= term) {
          owner = LowerBound(shared_.first_term, owner + 2, held, term + 1) - 1;
        }
        const int32_t within = term - shared_.first_term[owner];
        visit(term < terms, first + owner, shared_.first_entry[owner] + within);
      }
      __syncthreads();
    }
  }

  __device__ int32_t RankOf(int32_t b_entry) const {
    const int32_t place = b_.columns[b_entry] - low_;
    const int word = place / kWordBits;
    return shared_.ranks[word] + __popc(shared_.bits[word] & ((1U << place % kWordBits) - 1));
  }

  // Threads that have terms for one sum take turns, the lowest first.
  template <typename T>
  __device__ void AddInOrder(bool waiting, T* sums, int32_t rank, T term) {
    int32_t& claim = shared_.claims[rank % kClaims];
    do {
      if (waiting) atomicMin(&claim, thread_);
      __syncthreads();
      const bool turn = waiting && claim == thread_;
      __syncthreads();
      if (turn) {
        sums[rank] = Plus(sums[rank], term);
        claim = kNone;
        waiting = false;
      }
    } while (__syncthreads_or(waiting));
  }

  const CsrView &a_, &b_;
  const int32_t begin_, end_;  // of the row of A
  Shared& shared_;
  const int thread_ = threadIdx.x;
  int32_t low_ = 0, high_ = 0;  // the window's columns
  int32_t last_ = kNone - 1;    // the row's last column, once that is known
  int words_ = 0;
};

// With T void it only counts.
template <int kThreads, typename T>
__global__ void __launch_bounds__(kThreads) MultiplyRows(const __grid_constant__ SpgemmArgs args) {
  __shared__ typename RowWindow<kThreads>::Shared shared;
  RowWindow<kThreads> window(args, args.block.first + blockIdx.x, shared);
  int32_t written = std::is_void_v<T> ? 0 : args.offsets[blockIdx.x];
  while (window.Advance()) {
    const int32_t entries = window.Mark();
    if constexpr (!std::is_void_v<T>) {
      window.Write(args.columns + written, static_cast<T*>(args.sums) + written);
    }
    written += entries;
  }
  if (std::is_void_v<T> && threadIdx.x == 0) args.lengths[blockIdx.x] = written;
}

template <int kThreads>
absl::Status LaunchRows(const SpgemmArgs& args, const Context& context) {
  const auto kernel = args.offsets == nullptr ? MultiplyRows<kThreads, void>
                      : IsComplex(args.type)  ? MultiplyRows<kThreads, double2>
                                              : MultiplyRows<kThreads, double>;
  return Launch(kernel, {args.block.rows, kThreads}, {context.stream}, args);
}

}  // namespace

absl::Status Spgemm(const SpgemmArgs& args, const Context& context) {
  const RowBlock& block = args.block;
  const bool narrow =
      block.terms <= kNarrowMeanTerms * block.rows && block.most_terms <= kNarrowMostTerms;
  return narrow ? LaunchRows<kWarpSize>(args, context) : LaunchRows<kWideThreads>(args, context);
}

}  // namespace tilegraph::kernels::cuda
