#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/arguments.h"
#include "client/client.h"

// From the files on the command line to what the client takes.

namespace tilegraph::cli {

// A held tensor is written @NAME.
client::Held HeldNamed(std::string_view argument);
absl::StatusOr<client::Operand> ReadOperand(const std::string& argument);

struct Changes {
  client::Update update;
  std::vector<std::string> understood;  // how the files were read, as lines for a person
};
absl::StatusOr<Changes> ReadChanges(const client::Client& client, const Arguments& arguments);

absl::StatusOr<client::Forward> ReadForward(const client::Client& client,
                                            const Arguments& arguments);

}  // namespace tilegraph::cli
