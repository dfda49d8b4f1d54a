#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

// Sorts `order` into parts of about `part_entries`, so that each part has few distinct columns. It
// gains a little even where there are no communities to find. Within a part, the order stays.
std::vector<int32_t> PartitionRows(const Csr& matrix, std::span<const int32_t> order,
                                   int64_t part_entries);

}  // namespace tilegraph::kernels
