#pragma once

#include "absl/status/status.h"
#include "kernels/format/context.h"
#include "kernels/format/csr.h"
#include "kernels/format/orthogonalize_args.h"
#include "kernels/format/sddmm_args.h"
#include "kernels/format/segments.h"
#include "kernels/format/spgemm_args.h"

namespace tilegraph::kernels::cuda {

absl::Status Sddmm(const CsrView& matrix, const Segments& segments, const SddmmArgs& args,
                   const Context& context);
absl::Status Spgemm(const SpgemmArgs& args, const Context& context);
absl::Status Orthogonalize(const OrthogonalizeArgs& args, const Context& context);

}  // namespace tilegraph::kernels::cuda
