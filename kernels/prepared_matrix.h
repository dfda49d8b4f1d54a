#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/format/context.h"
#include "kernels/format/csr.h"
#include "kernels/format/spmm_args.h"
#include "kernels/plan/gpu.h"

namespace tilegraph::kernels {

struct PrepareOptions {
  // For a matrix that is multiplied once or twice: no reordering and no tiles.
  bool transient = false;
  // The row_order() of an earlier preparation, which spares the search. It may be of an earlier
  // version with fewer rows; the new rows then follow in their own order.
  std::vector<int32_t> row_order;
};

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

// Prepares `matrix` for `gpu`, or for the CPU. The result is ready for use on any stream.
absl::StatusOr<std::unique_ptr<PreparedMatrix>> Prepare(std::shared_ptr<const Csr> matrix,
                                                        const std::optional<Gpu>& gpu,
                                                        const PrepareOptions& options,
                                                        const Context& context);

// An upper bound on the device memory that Prepare takes at its peak.
int64_t PrepareBytes(const Csr& matrix);

}  // namespace tilegraph::kernels
