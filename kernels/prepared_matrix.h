#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/format/context.h"
#include "kernels/format/csr.h"
#include "kernels/plan/gpu.h"
#include "kernels/plan/prepared_matrix.h"

namespace tilegraph::kernels {

struct PrepareOptions {
  // For a matrix that is multiplied once or twice: no reordering and no tiles.
  bool transient = false;
  // For a transient matrix that corrects a result in place: Spmm computes these rows alone, in this
  // order, and `self` may be y itself. Empty stands for all rows.
  std::vector<int32_t> only_rows;
  // The row_order() of an earlier preparation, which spares the search. It may be of an earlier
  // version with fewer rows; the new rows then follow in their own order.
  std::optional<std::vector<int32_t>> row_order;
  // For a small transient matrix whose time is all latency: a GPU takes it as plain CSR. Prepare
  // does not wait for the copy, so the result is for the context's stream alone.
  bool plain = false;
};

// Prepares `matrix` for `gpu`, or for the CPU. The result is ready for use on any stream.
absl::StatusOr<std::unique_ptr<PreparedMatrix>> Prepare(std::shared_ptr<const Csr> matrix,
                                                        const std::optional<Gpu>& gpu,
                                                        const PrepareOptions& options,
                                                        const Context& context);

// An upper bound on the device memory that Prepare takes at its peak.
int64_t PrepareBytes(const Csr& matrix);

}  // namespace tilegraph::kernels
