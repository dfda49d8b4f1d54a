#pragma once

#include <memory>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "kernels/prepared_matrix.h"

namespace tilegraph::kernels {

// The CPU, the first GPU, or that GPU with one of the kernel families that it can run.
struct Target {
  std::string name;
  std::optional<Gpu> gpu;

  static std::vector<Target> All();

  // Its memory comes filled with NaN, so that what is read or left without being written shows.
  Context context() const;
  void Copy(void* to, const void* from, size_t bytes) const;
  std::shared_ptr<void> Upload(std::span<const std::byte> bytes) const;  // null if there are none
};

inline void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

}  // namespace tilegraph::kernels
