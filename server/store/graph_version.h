#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/backend/graph.h"
#include "server/store/nodes.h"

namespace tilegraph::store {

// One version of a resident graph. Immutable; holding it pins its memory.
struct GraphVersion {
  std::string name;
  int64_t version = 0;
  // Stands for these contents, and for no others in this process: the key for caches. It survives
  // compaction. A what-if version has its own.
  uint64_t serial = 0;

  Nodes nodes;
  // What SpMM multiplies. If bipartite it is users × items, and has no features.
  std::shared_ptr<const backend::Graph> matrix;
  // What has the features, indexed by the rows of `nodes`. If bipartite it links users and items
  // both ways; otherwise it is `matrix`.
  std::shared_ptr<const backend::Graph> graph;

  bool symmetric = false;  // known to equal its transpose
  bool oriented = false;   // the load said what the rows stand for, or it made no difference

  // The entries that it had when its rows were last ordered.
  int64_t ordered_entries = 0;

  // Of `matrix`: the items', the nodes', or plain numbers if it is not square.
  IdTable ColumnIds() const;

  backend::Device& device() const { return graph->device(); }
  int64_t device_bytes() const;
  int64_t host_bytes() const;

  // `graph`, if a model can run on it. FAILED_PRECONDITION says why not, and what to do: the matrix
  // is rectangular, complex, or not symmetric and not oriented.
  absl::StatusOr<std::shared_ptr<const backend::Graph>> ForModels() const;
};

using GraphHandle = std::shared_ptr<const GraphVersion>;

uint64_t NextSerial();

}  // namespace tilegraph::store
