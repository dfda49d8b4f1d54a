#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "absl/strings/str_format.h"

namespace tilegraph {

// "1.5 GiB"
inline std::string ByteSize(int64_t bytes) {
  if (bytes < 1024) return absl::StrFormat("%d B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return absl::StrFormat("%.1f %s", amount, kUnits[unit]);
}

}  // namespace tilegraph
