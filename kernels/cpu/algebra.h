#pragma once

#include "kernels/format/algebra_args.h"

namespace tilegraph::kernels::cpu {

void Run(const AmendArgs& args);
void Run(const CountTermsArgs& args);
void Run(const KeepLargestArgs& args);
void Run(const MetricArgs& args);
void Run(const OrthogonalizeArgs& args);
void Run(const PairScoresArgs& args);
void Run(const SddmmArgs& args);
void Run(const SpgemmArgs& args);
void Run(const TopScoresArgs& args);

}  // namespace tilegraph::kernels::cpu
