#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

inline constexpr int32_t kSegmentEntries = 256;

// The unit of work of kernels that visit each edge: at most kSegmentEntries entries of one row.
struct alignas(16) Segment {
  int32_t row;
  int32_t begin;
  int32_t end;
  int32_t parts;  // in a row's first segment, how many the row has; 0 in the others
};

// Every row of a matrix, in the memory of the device that runs the kernel. Hubs come first, so that
// the longest work starts first and a hub's segment can use its index for its partial result.
struct Segments {
  const Segment* of_hubs = nullptr;  // those of one row are adjacent and in order
  int64_t hub_count = 0;
  const Segment* of_rows = nullptr;  // the rows that fit one segment, empty ones included
  int64_t row_count = 0;

  constexpr int64_t size() const { return hub_count + row_count; }
  constexpr Segment operator[](int64_t i) const {
    return i < hub_count ? of_hubs[i] : of_rows[i - hub_count];
  }
};

// Either list of Segments, with the rows in `row_order` or, if that is empty, in their own.
std::vector<Segment> CutIntoSegments(const Csr& matrix, std::span<const int32_t> row_order,
                                     bool hubs);

}  // namespace tilegraph::kernels
