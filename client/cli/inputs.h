#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/arguments.h"
#include "client/client.h"

// From the files and lists on the command line to what the client takes.

namespace tilegraph::cli {

// A held tensor is written @NAME.
client::Held HeldNamed(std::string_view argument);
absl::StatusOr<client::Operand> ReadOperand(const std::string& argument);

absl::StatusOr<client::Nodes> ReadNodes(const client::Client& client, const Arguments& arguments);

// The graph's GraphInfo alone.
absl::StatusOr<v1::GraphInfo> LookUpGraph(const client::Client& client, const std::string& name);

struct Changes {
  client::Update update;
  std::vector<std::string> understood;  // how the files were read, as lines for a person
};
absl::StatusOr<Changes> ReadChanges(const client::Client& client, const Arguments& arguments);

absl::StatusOr<client::Forward> ReadForward(const client::Client& client,
                                            const Arguments& arguments);

struct NodeValues {
  client::Nodes nodes;
  formats::Array values;  // a row for each
};

// The targets in `arguments.file`, of the nodes that the arguments choose.
absl::StatusOr<NodeValues> ReadTargets(const client::Client& client, const Arguments& arguments);

}  // namespace tilegraph::cli
