#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "kernels/format/context.h"
#include "kernels/format/spmm_args.h"

namespace tilegraph::kernels {

struct MatrixStats {
  int64_t device_bytes = 0;
  int64_t tiled_entries = 0;  // entries that go through the Tensor Cores
  double tile_density = 0;    // the share of the tiles' cells that hold an entry
  bool reordered = false;
};

// A sparse matrix laid out for one device. Immutable, and safe to use from many threads.
class PreparedMatrix {
 public:
  virtual ~PreparedMatrix() = default;

  // Enqueues the product on the context's stream. The same arguments give the same bits.
  virtual absl::Status Spmm(const SpmmArgs& args, const Context& context) const = 0;

  // The kernel that Spmm runs: "cpu", "gather", or "tile-" and a family.
  virtual std::string_view KernelFor(const SpmmArgs& args) const = 0;

  // The rows in the order that they are processed in; empty if that is their own.
  virtual std::span<const int32_t> row_order() const = 0;

  virtual MatrixStats stats() const = 0;
};

}  // namespace tilegraph::kernels
