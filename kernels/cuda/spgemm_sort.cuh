#pragma once

#include <algorithm>
#include <cub/block/block_merge_sort.cuh>
#include <cub/warp/warp_merge_sort.cuh>
#include <functional>

#include "kernels/cuda/spgemm_terms.cuh"
#include "kernels/format/arithmetic.h"
#include "kernels/plan/gpu.h"

// Rows of A·B that have few terms. A team sorts a row's terms by column and adds up each run of
// equal ones, at a cost that does not depend on how far apart the columns lie.
namespace tilegraph::kernels::cuda {

// kItems, the terms that a thread holds, is odd so that banks do not conflict.
template <int kThreads, int kItems>
struct SortedRows {
  static constexpr int kMostTerms = kThreads * kItems;
  static constexpr int kBlockThreads = std::max(kThreads, 128);
  static constexpr int kTeams = kBlockThreads / kThreads;

  template <typename Sum>
  __device__ static void Multiply(const SpgemmArgs& args, const int32_t* rows, int32_t count) {
    using Team = RowTeam<kThreads>;
    using Origin = std::conditional_t<kWeighted<Sum>, uint16_t, cub::NullType>;
    using Sort =
        std::conditional_t<Team::kIsBlock, cub::BlockMergeSort<int32_t, kThreads, kItems, Origin>,
                           cub::WarpMergeSort<int32_t, kItems, kThreads, Origin>>;
    struct Shared {
      typename Team::Shared team;
      typename Sort::TempStorage sort;
      int32_t columns[kMostTerms];                      // of the terms, and then sorted
      Sum values[kWeighted<Sum> ? kMostTerms : 1];      // of the terms
      Origin origins[kWeighted<Sum> ? kMostTerms : 1];  // the term that a sorted column is of
    };
    __shared__ Shared all_shared[kTeams];
    Shared& shared = all_shared[threadIdx.x / kThreads];
    const int32_t index = blockIdx.x * kTeams + threadIdx.x / kThreads;
    if (index >= count) return;
    const int32_t row = rows[index], terms = args.TermsOf(row);

    const Team team(args, row, shared.team);
    team.ForEachTerm({}, [&](const Term& term) {
      shared.columns[term.index] = term.Column(args);
      if constexpr (kWeighted<Sum>) shared.values[term.index] = term.Value<Sum>(args);
    });

    const int first = team.member() * kItems;
    int32_t columns[kItems];
    Origin origins[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      columns[i] = first + i < terms ? shared.columns[first + i] : kNone;
      if constexpr (kWeighted<Sum>) origins[i] = first + i;
    }
    Sort(shared.sort).StableSort(columns, origins, std::less<int32_t>());
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      shared.columns[first + i] = columns[i];
      if constexpr (kWeighted<Sum>) shared.origins[first + i] = origins[i];
    }
    team.Sync();

    uint32_t starts = 0;  // bit i: a run starts at this thread's term i
    int32_t previous = first > 0 ? shared.columns[first - 1] : -1;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (columns[i] != previous && columns[i] != kNone) starts |= 1 << i;
      previous = columns[i];
    }
    int32_t entries = 0;
    const int32_t before = team.SumBefore(__popc(starts), entries);
    if constexpr (std::is_same_v<Sum, NoSum>) {
      if (team.member() == 0) args.lengths[row] = entries;
    } else {
      for (int64_t entry = args.product.StartOf(row) + before; starts != 0;
           starts &= starts - 1, ++entry) {
        int at = first + __ffs(starts) - 1;
        const int32_t column = shared.columns[at];
        Sum sum{};
        do {
          if constexpr (kWeighted<Sum>) {
            sum = Plus(sum, shared.values[shared.origins[at]]);
          } else {
            ++sum;
          }
          ++at;
        } while (at < terms && shared.columns[at] == column);
        args.product.columns[entry] = column;
        Store(args.product, entry, sum);
      }
    }
  }

  static Grid GridFor(int32_t rows, const Gpu& /*gpu*/) {
    return {DivideUp(rows, kTeams), kBlockThreads};
  }
};

}  // namespace tilegraph::kernels::cuda
