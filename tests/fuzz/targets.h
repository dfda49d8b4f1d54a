#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilegraph::fuzz {

// One parser. `parse` says whether it accepted the input, and aborts if the result is unsound.
struct Target {
  std::string_view name;
  bool (*parse)(std::string_view input);
  std::vector<std::string> seeds;  // inputs that it accepts
};

std::span<const Target> Targets();

}  // namespace tilegraph::fuzz
