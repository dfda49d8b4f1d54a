#pragma once

#include <cstdint>
#include <vector>

#include "kernels/format/csr.h"

namespace tilegraph::kernels {

// Orders the rows so that those which share columns lie together, at every scale: small clusters
// fill a tile's window or an L1 cache, and clusters of clusters fill the L2 cache. The result does
// not depend on the number of threads.
std::vector<int32_t> ClusterRows(const Csr& matrix);

}  // namespace tilegraph::kernels
