#pragma once

#include <string>

#include "kernels/format/dtype.h"
#include "server/engine/dense.h"
#include "server/engine/engine.h"

namespace tilegraph::engine {

// Graphs that travel with the request, joined into one as in a PyG Batch.
struct SmallGraphsRequest {
  std::string model;
  kernels::DType precision = kernels::DType::kFloat32;
  Dense features;          // [nodes, width]
  Dense sources, targets;  // [edges]: rows of `features`
  Dense weights;           // [edges], or absent
  Dense batch;             // [nodes], ascending: each node's graph. Absent for one graph
};

// A row per graph from a model that pools, and otherwise a row per node.
absl::Status InferSmallGraphs(Engine& engine, const CallPtr& call, SmallGraphsRequest request,
                              Reply<Dense> reply);

}  // namespace tilegraph::engine
