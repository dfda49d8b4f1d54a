#pragma once

#include "absl/status/status.h"
#include "kernels/format/context.h"
#include "kernels/format/csr.h"
#include "kernels/format/orthogonalize_args.h"
#include "kernels/format/sddmm_args.h"
#include "kernels/format/segments.h"
#include "kernels/format/spgemm_args.h"

// All pointers are to the memory of the device that runs the kernel. Each kernel gives the same
// bits on every run.
namespace tilegraph::kernels {

absl::Status Sddmm(const CsrView& matrix, const Segments& segments, const SddmmArgs& args,
                   bool on_gpu, const Context& context);

absl::Status Spgemm(const SpgemmArgs& args, bool on_gpu, const Context& context);

absl::Status Orthogonalize(const OrthogonalizeArgs& args, bool on_gpu, const Context& context);

}  // namespace tilegraph::kernels
