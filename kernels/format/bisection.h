#pragma once

#include <cstdint>
#include <span>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

// Moves rows among their neighbours in `order`, so that each band of a window has fewer distinct
// columns. Clustering has found the communities; this finds, within them, the rows that are alike.
void RefineOrder(const Csr& matrix, std::span<int32_t> order);

}  // namespace tilegraph::kernels
