#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/format/context.h"
#include "kernels/format/csr.h"
#include "kernels/plan/gpu.h"
#include "kernels/plan/layout.h"
#include "kernels/plan/prepared_matrix.h"

namespace tilegraph::kernels::cuda {

// Builds what `plan` describes on the device. `row_order` is the one that the plan was made with.
absl::StatusOr<std::unique_ptr<PreparedMatrix>> PrepareForGpu(std::shared_ptr<const Csr> matrix,
                                                              std::vector<int32_t> row_order,
                                                              const LayoutPlan& plan,
                                                              const Gpu& gpu,
                                                              const Context& context);

}  // namespace tilegraph::kernels::cuda
