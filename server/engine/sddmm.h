#pragma once

#include <string>

#include "server/engine/dense.h"
#include "server/engine/engine.h"

namespace tilegraph::engine {

struct SddmmRequest {
  std::string graph;
  Dense x;  // [rows, width]
  Dense y;  // [cols, width]; x if absent
  bool with_edges = false;
};

// Each is [entries], in the user's edge order.
struct SddmmResult {
  Dense scores;
  Dense sources, targets;  // ids, if asked for; of a bipartite graph, users and items
};

// x[i]·y[j] for every entry (i, j), whatever its weight.
absl::Status Sddmm(Engine& engine, const CallPtr& call, SddmmRequest request,
                   Reply<SddmmResult> reply);

}  // namespace tilegraph::engine
