#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>

#include "server/store/nodes.h"

namespace tilegraph::store {

// Tensors here are in host memory. The store copies what it keeps.

struct NodeFeatures {
  Ids ids;
  Ids item_ids;         // of a bipartite graph
  at::Tensor features;  // a row for each of `ids`, then for each of `item_ids`; of any real type
};

// The edge `source target` is the entry A[target, source]. In a bipartite graph the source is a
// user and the target an item.
struct Edges {
  Ids sources;
  Ids targets;
  at::Tensor weights;  // undefined for weights of 1
};

// One atomic batch. The parts apply in the order of the fields.
struct Update {
  NodeFeatures add_nodes;  // with features if the graph has them
  Edges remove_edges;      // each must exist, and goes with all its repeats
  Edges add_edges;
  NodeFeatures set_features;
  bool undirected = false;  // an edge whose reverse the batch does not list goes both ways
};

struct UpdateOptions {
  // If not 0, any other version is ABORTED.
  int64_t expected_version = 0;
  // If a batch with this id was applied to this graph lately, nothing is applied again.
  std::string id;
};

}  // namespace tilegraph::store
