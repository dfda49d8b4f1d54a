#pragma once

#include "absl/status/status.h"
#include "client/cli/arguments.h"
#include "client/cli/messages.h"
#include "client/client.h"

// Results go where the arguments say: to a .npy or CSV file, to JSON, or to a short table.

namespace tilegraph::cli {

// Whether the output shows node ids, which are otherwise not worth fetching.
bool ShowsNodes(const Arguments& arguments);

Json IdJson(const formats::NodeIds& ids, int64_t index);

// "cuda:0, kernel tile-hopper; queue 0.01 ms, ..."
std::string TraceLine(const v1::Trace& trace);

// "cora: version 1 on cuda:0, 2708 nodes, 10556 edges"
std::string GraphLine(const v1::GraphInfo& graph);

void PrintDropped(const Arguments& arguments, const std::string& name);

// Writes to the file that -o names, and prints nothing.
absl::Status SaveRows(const Arguments& arguments, const client::Result& result);

// One row per node.
absl::Status EmitRows(const Arguments& arguments, const client::Result& result);

// One score per pair. `pairs` is absent unless ShowsNodes.
absl::Status EmitPairs(const Arguments& arguments, const std::optional<client::Edges>& pairs,
                       const client::Result& scores, std::string_view first = "source",
                       std::string_view second = "target");

}  // namespace tilegraph::cli
