#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/format/context.h"
#include "kernels/format/csr.h"
#include "kernels/plan/prepared_matrix.h"

namespace tilegraph::kernels::cuda {

// Copies the CSR arrays as they are, in one piece, and does not wait for the copy.
absl::StatusOr<std::unique_ptr<PreparedMatrix>> UploadPlain(const Csr& matrix,
                                                            const Context& context);

}  // namespace tilegraph::kernels::cuda
