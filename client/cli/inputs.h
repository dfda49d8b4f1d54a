#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/arguments.h"
#include "client/client.h"

// From the files and lists on the command line to what the client takes.

namespace tilegraph::cli {

// A held tensor is written @NAME.
client::Held HeldNamed(std::string_view argument);
absl::StatusOr<client::Operand> ReadOperand(const std::string& argument);

absl::StatusOr<client::Nodes> ReadNodes(const NodeArguments& arguments);

// The graph's GraphInfo alone.
absl::StatusOr<v1::GraphInfo> LookUpGraph(const client::Client& client, const std::string& name);

absl::StatusOr<client::Update> ReadUpdate(const client::Client& client, const Arguments& arguments);

absl::StatusOr<client::Forward> ReadForward(const client::Client& client,
                                            const Arguments& arguments);

// The targets in `arguments.file`, of the nodes that the arguments choose.
struct Targets {
  client::Nodes nodes;
  formats::Array values;
};
absl::StatusOr<Targets> ReadTargets(const client::Client& client, const Arguments& arguments);

}  // namespace tilegraph::cli
