#include "kernels/format/segments.h"

#include <algorithm>

namespace tilegraph::kernels {

std::vector<Segment> CutIntoSegments(const Csr& matrix, std::span<const int32_t> row_order,
                                     bool hubs) {
  std::vector<Segment> segments;
  for (int32_t i = 0; i < matrix.rows; ++i) {
    const int32_t row = row_order.empty() ? i : row_order[i];
    const int32_t begin = matrix.offsets[row], end = matrix.offsets[row + 1];
    const int32_t parts = std::max(1, (end - begin + kSegmentEntries - 1) / kSegmentEntries);
    if ((parts > 1) != hubs) continue;
    for (int32_t part = 0; part < parts; ++part) {
      const int32_t first = begin + part * kSegmentEntries;
      segments.push_back(
          {row, first, std::min(first + kSegmentEntries, end), part == 0 ? parts : 0});
    }
  }
  return segments;
}

}  // namespace tilegraph::kernels
