#pragma once

#include <cstdint>
#include <span>

#include "kernels/format/csr.h"
#include "kernels/format/spmm_args.h"

namespace tilegraph::kernels::cpu {

// Runs on OpenMP's threads, with the widest vectors that the processor has. Rows are visited in
// `row_order`, or in their own if it is empty; the result does not depend on it.
void Spmm(const CsrView& matrix, std::span<const int32_t> row_order, const SpmmArgs& args);

}  // namespace tilegraph::kernels::cpu
