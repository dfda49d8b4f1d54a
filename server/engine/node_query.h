#pragma once

#include <cstdint>
#include <vector>

#include "server/engine/forward.h"

namespace tilegraph::engine {

// The whole graph's output rows for these nodes, which are valid rows and may repeat.
//
// From cached outputs a small query is answered at once, on the calling thread. Otherwise it is
// batched with others, and computed from their neighbourhood or from the whole graph, whichever is
// cheaper. Once such queries have cost as much as the whole graph, that is cached in the
// background. A small result is in host memory.
absl::Status QueryRows(Engine& engine, const CallPtr& call, Forward forward,
                       std::vector<int32_t> rows, Reply<Dense> reply);

}  // namespace tilegraph::engine
