#pragma once

#include "kernels/cpu/row_groups.h"
#include "kernels/format/csr.h"
#include "kernels/format/spmm_args.h"

namespace tilegraph::kernels::cpu {

// Writes the rows of y that are in `groups`. Runs on OpenMP's threads, with the widest vectors that
// the processor has; the result does not depend on the number of threads.
void Spmm(const CsrView& matrix, const RowGroups& groups, const SpmmArgs& args);

}  // namespace tilegraph::kernels::cpu
