#include "kernels/format/last_uses.h"

#include <algorithm>

#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels {

std::vector<uint32_t> MarkLastUses(std::span<const int32_t> fetches, int32_t columns,
                                   int64_t period) {
  const int64_t count = std::ssize(fetches);
  std::vector<uint32_t> marks(DivideUp(count, 32));
#pragma omp parallel for schedule(dynamic)
  for (int64_t begin = 0; begin < count; begin += period) {
    std::vector<bool> needed_later(columns);
    for (int64_t i = std::min(begin + 2 * period, count) - 1; i >= begin; --i) {
      if (fetches[i] < 0) continue;
      if (i < begin + period)
        marks[i / 32] |= static_cast<uint32_t>(!needed_later[fetches[i]]) << i % 32;
      needed_later[fetches[i]] = true;
    }
  }
  return marks;
}

}  // namespace tilegraph::kernels
