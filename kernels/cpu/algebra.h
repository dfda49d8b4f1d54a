#pragma once

#include "kernels/format/csr.h"
#include "kernels/format/orthogonalize_args.h"
#include "kernels/format/sddmm_args.h"
#include "kernels/format/segments.h"
#include "kernels/format/spgemm_args.h"

namespace tilegraph::kernels::cpu {

void Sddmm(const CsrView& matrix, const Segments& segments, const SddmmArgs& args);
void Spgemm(const SpgemmArgs& args);
void Orthogonalize(const OrthogonalizeArgs& args);

}  // namespace tilegraph::kernels::cpu
