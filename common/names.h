#pragma once

#include <algorithm>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "common/quoted.h"
#include "common/status.h"

namespace tilegraph {

// Checks that the name of a graph, model or tensor (the `kind`) is safe in a path, a log and a
// metric label.
inline absl::Status CheckSpelling(std::string_view kind, std::string_view name) {
  if (name.empty()) return Invalid("the ", kind, " has no name");
  const auto is_word = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (is_word(name.front()) &&
      std::ranges::all_of(name, [&](char c) { return is_word(c) || c == '-' || c == '.'; })) {
    return absl::OkStatus();
  }
  return Invalid(Quoted(name, '"'), " cannot name a ", kind,
                 ": use letters, digits, '_', '-' and '.', and do not start with '-' or '.'");
}

}  // namespace tilegraph
