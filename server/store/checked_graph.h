#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/format/csr.h"
#include "server/backend/changes.h"
#include "server/base/limits.h"
#include "server/base/memory_budget.h"
#include "server/store/graph_source.h"
#include "server/store/nodes.h"
#include "snapshot/snapshot.h"

namespace tilegraph::store {

// The outcome of an earlier search for a good order of the rows.
struct RowOrders {
  std::vector<int32_t> matrix;
  std::vector<int32_t> linked;  // of a bipartite graph's users and items together
  int64_t entries = 0;          // that the graph had then; 0 if there was no search
};

// A graph whose parts fit together, ready to be placed on a device.
struct CheckedGraph {
  std::shared_ptr<const kernels::Csr> matrix;
  backend::EdgeOrder edge_order;
  Nodes nodes;
  at::Tensor features;
  bool symmetric = false;
  bool oriented = false;
  RowOrders orders;
  bool prepare_on_first_use = false;
};

// Both refuse a graph that `budget` clearly has no room for before they take memory for it.
absl::StatusOr<CheckedGraph> Check(GraphSource source, const base::Limits& limits,
                                   base::MemoryBudget& budget);
absl::StatusOr<CheckedGraph> Check(snapshot::Graph stored, const base::Limits& limits,
                                   base::MemoryBudget& budget);

}  // namespace tilegraph::store
