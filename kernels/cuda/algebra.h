#pragma once

#include "absl/status/status.h"
#include "kernels/format/algebra_args.h"
#include "kernels/format/context.h"
#include "kernels/plan/gpu.h"

namespace tilegraph::kernels::cuda {

absl::Status Run(const AmendArgs& args, const Gpu& gpu, const Context& context);
absl::Status Run(const CountTermsArgs& args, const Gpu& gpu, const Context& context);
absl::Status Run(const KeepLargestArgs& args, const Gpu& gpu, const Context& context);
absl::Status Run(const MetricArgs& args, const Gpu& gpu, const Context& context);
absl::Status Run(const OrthogonalizeArgs& args, const Gpu& gpu, const Context& context);
absl::Status Run(const PairScoresArgs& args, const Gpu& gpu, const Context& context);
absl::Status Run(const SddmmArgs& args, const Gpu& gpu, const Context& context);
absl::Status Run(const SpgemmArgs& args, const Gpu& gpu, const Context& context);
absl::Status Run(const TopScoresArgs& args, const Gpu& gpu, const Context& context);

}  // namespace tilegraph::kernels::cuda
