#include <algorithm>
#include <functional>
#include <vector>

#include "kernels/cpu/algebra.h"

namespace tilegraph::kernels::cpu {
namespace {

constexpr int64_t kParallelEntries = 1 << 16;

// `ranks` is scratch.
void KeepOfRow(const KeepLargestArgs& args, int32_t row, std::vector<uint64_t>& ranks) {
  const int64_t start = args.all.StartOf(row);
  const int32_t length = args.all.LengthOf(row), wanted = args.kept.LengthOf(row);
  if (wanted == 0) return;
  ranks.resize(length);
  for (int32_t i = 0; i < length; ++i) ranks[i] = args.RankOf(row, start + i);
  std::ranges::nth_element(ranks, ranks.begin() + wanted - 1, std::greater());
  const uint64_t least = ranks[wanted - 1];
  int64_t ties = std::count(ranks.begin(), ranks.begin() + wanted, least);
  int64_t place = args.kept.StartOf(row);
  for (int64_t entry = start; entry < start + length; ++entry) {
    const uint64_t rank = args.RankOf(row, entry);
    if (rank > least || (rank == least && ties-- > 0)) args.Keep(entry, place++);
  }
}

}  // namespace

void Run(const KeepLargestArgs& args) {
  const RowBlock& block = args.all.block;
#pragma omp parallel if (args.all.StartOf(block.end) > kParallelEntries)
  {
    std::vector<uint64_t> ranks;
#pragma omp for schedule(dynamic, 16)
    for (int32_t row = block.first; row < block.end; ++row) KeepOfRow(args, row, ranks);
  }
}

}  // namespace tilegraph::kernels::cpu
