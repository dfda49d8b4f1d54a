#pragma once

#include "absl/status/statusor.h"
#include "kernels/format/csr.h"
#include "server/backend/sparse_product.h"
#include "server/engine/engine.h"

namespace tilegraph::engine {

// The selected entries of A·B, in host memory, which stays reserved until the call finishes.
//
// It counts the entries first. If they are over the limit, or `device` has no room to hold them
// as a resident graph, which may be `bipartite`, it is RESOURCE_EXHAUSTED with their number and
// size. The device then computes them in blocks of rows, each a small part of the whole. Belongs on
// a lane.
absl::StatusOr<kernels::Csr> Multiply(Engine& engine, Call& call, backend::Device& device,
                                      const kernels::Csr& a, const kernels::Csr& b,
                                      const backend::Selection& selection, bool bipartite);

}  // namespace tilegraph::engine
