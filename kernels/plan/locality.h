#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

// Consecutive rows of an order, and what they share.
struct RowGroup {
  std::span<const int32_t> rows;
  int64_t entries = 0;
  int64_t columns = 0;  // distinct ones, but a repeated entry counts again
};

// Cuts `order` into groups that end at `max_rows` rows or on reaching `max_entries` entries.
std::vector<RowGroup> MeasureGroups(const Csr& matrix, std::span<const int32_t> order,
                                    int64_t max_rows, int64_t max_entries = kMaxExtent);

// 0, 1, 2... after `start`, up to `rows` in all.
std::vector<int32_t> ExtendOrder(std::span<const int32_t> start, int32_t rows);

int64_t TotalColumns(std::span<const RowGroup> groups);

// Refines the order of rows that will be tiled, if a sample of them shows that this pays.
void OrderForTiles(const Csr& matrix, std::span<int32_t> rows);

// The order to process the rows in, or none where their own is as good.
std::vector<int32_t> ChooseRowOrder(const Csr& matrix);

}  // namespace tilegraph::kernels
