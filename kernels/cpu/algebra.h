#pragma once

#include "kernels/format/orthogonalize_args.h"
#include "kernels/format/sddmm_args.h"
#include "kernels/format/spgemm_args.h"

namespace tilegraph::kernels::cpu {

void Run(const SddmmArgs& args);
void Run(const CountTermsArgs& args);
void Run(const SpgemmArgs& args);
void Run(const KeepLargestArgs& args);
void Run(const OrthogonalizeArgs& args);

}  // namespace tilegraph::kernels::cpu
