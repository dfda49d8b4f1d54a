#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/cli/arguments.h"
#include "client/client.h"
#include "formats/node_table.h"

// Which nodes of a resident graph the command line's lists, masks and tables speak of.

namespace tilegraph::cli {

absl::StatusOr<v1::GraphInfo> LookUpGraph(const client::Client& client, const std::string& name);

bool HasRowNumbers(const v1::GraphInfo& graph);

// Those of --nodes, --nodes-file and --items.
absl::StatusOr<client::Nodes> ReadNodes(const client::Client& client, const Arguments& arguments);

struct NodeValues {
  client::Nodes nodes;
  formats::Array values;  // a row for each
};

// Lists the graph's nodes, and puts the rows of `table`, which was read from `path`, in their
// order. In a bipartite graph the table may be for the users, for the --items, or for both.
absl::StatusOr<NodeValues> ForEveryNode(const client::Client& client, const Arguments& arguments,
                                        const std::string& path, const formats::NodeTable& table);

// The targets in `arguments.file`, of the nodes that the arguments choose.
absl::StatusOr<NodeValues> ReadTargets(const client::Client& client, const Arguments& arguments);

}  // namespace tilegraph::cli
