#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/store/graph_source.h"
#include "server/store/graph_version.h"

namespace tilegraph::engine {

// What can be refused at once, without waiting behind other loads.
absl::Status CheckGraphLoad(const Engine& engine, std::string_view name, int64_t rows,
                            int64_t cols);

// Store::LoadGraph, with room reserved for sorting the graph in host memory. Belongs on a lane.
absl::StatusOr<store::GraphHandle> LoadGraph(Engine& engine, Call& call, std::string_view name,
                                             store::GraphSource source);

}  // namespace tilegraph::engine
