#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/packet.cuh"

namespace tilegraph::kernels::cuda {

// Sums packets of sums, or takes their maximum.
template <typename T>
class Reduction {
 public:
  static constexpr int kInFlight = 4;

  __device__ explicit Reduction(Reduce reduce)
      : extreme_(reduce == Reduce::kMax || reduce == Reduce::kMin) {}

  // Of term(first), term(first + step) and so on, before `end`.
  template <typename Index, typename Term>
  __device__ Sums<T> Over(std::type_identity_t<Index> first, Index end, int step, Term term) const {
    Sums<T> sums = Round(first, end, step, term);
    if (end - first <= kInFlight * step) return sums;
    // In double, so that rounding does not grow with the length of a hub's row.
    double total[kPacketSize<T>];
#pragma unroll
    for (int k = 0; k < kPacketSize<T>; ++k) total[k] = sums.at[k];
#pragma unroll 1
    while (end - first > kInFlight * step) {
      sums = Round(first += kInFlight * step, end, step, term);
#pragma unroll
      for (int k = 0; k < kPacketSize<T>; ++k) total[k] = Merge(total[k], double{sums.at[k]});
    }
#pragma unroll
    for (int k = 0; k < kPacketSize<T>; ++k) sums.at[k] = total[k];
    return sums;
  }

  // Merges the sums of every `step`-th lane within each `span` lanes. Both are powers of two. The
  // whole warp must call this together.
  __device__ void AcrossLanes(Sums<T>& sums, int step, int span) const {
#pragma unroll 1
    for (int distance = step; distance < span; distance *= 2) {
#pragma unroll
      for (auto& sum : sums.at) sum = Merge(sum, __shfl_xor_sync(kWholeWarp, sum, distance));
    }
  }

 private:
  template <typename Sum>
  __device__ Sum Merge(Sum a, Sum b) const {
    return extreme_ ? Largest(a, b) : a + b;
  }

  template <typename Index, typename Term>
  __device__ Sums<T> Round(Index first, Index end, int step, Term term) const {
    Sums<T> terms[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      terms[i] = Sums<T>::All(extreme_ ? -INFINITY : 0);
      if (i * step < end - first) terms[i] = term(first + i * step);
    }
#pragma unroll
    for (int i = 1; i < kInFlight; ++i) {
#pragma unroll
      for (int k = 0; k < kPacketSize<T>; ++k)
        terms[0].at[k] = Merge(terms[0].at[k], terms[i].at[k]);
    }
    return terms[0];
  }

  const bool extreme_;
};

}  // namespace tilegraph::kernels::cuda
