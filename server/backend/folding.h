#pragma once

#include <cstdint>
#include <vector>

#include "kernels/format/csr.h"
#include "server/backend/live_csr.h"

// Plain matrices made from a LiveCsr.
namespace tilegraph::backend {

// The matrix with its changes.
kernels::Csr Fold(const LiveCsr& live);

// Of the entries of that matrix.
EdgeOrder FoldEdgeOrder(const LiveCsr& live);

// What turns the base's product into the changed matrix's. Both lists of rows ascend.
struct HostPatch {
  std::vector<int32_t> amended_rows;
  kernels::Csr edits;  // of those rows, as kernels::AmendArgs takes them
  std::vector<int32_t> rewritten_rows;
  kernels::Csr rewritten;  // has those rows whole, and no others
};

// Unless it may `amend` rows, it rewrites every changed one.
HostPatch MakeHostPatch(const LiveCsr& live, bool amend);

}  // namespace tilegraph::backend
