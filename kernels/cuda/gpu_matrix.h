#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/format/context.h"
#include "kernels/format/csr.h"
#include "kernels/plan/gpu.h"
#include "kernels/plan/prepared_matrix.h"

namespace tilegraph::kernels::cuda {

// Only the rows in `row_order` are computed; if it is empty, all of them in their own order.
absl::StatusOr<std::unique_ptr<PreparedMatrix>> PrepareForGpu(std::shared_ptr<const Csr> matrix,
                                                              std::vector<int32_t> row_order,
                                                              bool may_tile, const Gpu& gpu,
                                                              const Context& context);

}  // namespace tilegraph::kernels::cuda
