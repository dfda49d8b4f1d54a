#pragma once

#include <string>

#include "kernels/format/spmm_args.h"
#include "server/engine/dense.h"
#include "server/engine/engine.h"
#include "server/store/graph_version.h"

namespace tilegraph::engine {

struct SpmmRequest {
  std::string graph;
  Dense x;  // [cols, width] or [cols]
  kernels::Reduce reduce = kernels::Reduce::kSum;
  bool transpose = false;
};

struct SpmmResult {
  Dense y;
  store::GraphHandle graph;
};

// Y = A·X. Small products on one graph share their waits for the device, but each is launched as
// it would be alone, so its bits do not depend on its company.
absl::Status Spmm(Engine& engine, const CallPtr& call, SpmmRequest request,
                  Reply<SpmmResult> reply);

}  // namespace tilegraph::engine
