#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/backend/device.h"
#include "server/store/checked_graph.h"
#include "server/store/graph_version.h"
#include "snapshot/snapshot.h"

// Onto a device and off it again. All three go inside Device::Run.

namespace tilegraph::store {

// Reserves the memory and prepares the graph, unless that is to wait. The name and the version are
// left to the caller.
absl::StatusOr<std::shared_ptr<GraphVersion>> Place(const CheckedGraph& graph,
                                                    backend::Device& device);

// The same version with nothing pending. A matrix or features without changes are shared.
absl::StatusOr<std::shared_ptr<GraphVersion>> Fold(const GraphVersion& graph);

// Borrows from `graph`, which has nothing pending.
snapshot::Graph ToSnapshot(const GraphVersion& graph);

}  // namespace tilegraph::store
