#pragma once

#include <cstdint>
#include <string>

#include "server/backend/sparse_product.h"
#include "server/engine/engine.h"
#include "server/store/graph_version.h"

namespace tilegraph::engine {

struct SpgemmRequest {
  std::string name;  // of the result
  std::string a, b;
  bool transpose_a = false, transpose_b = false;
  backend::Selection selection;
};

struct SpgemmResult {
  store::GraphHandle graph;
  int64_t a_version = 0, b_version = 0;
};

// Makes op(A)·op(B) resident on A's device. Its rows have the ids of op(A)'s rows, and its columns
// those of op(B)'s columns.
absl::Status Spgemm(Engine& engine, const CallPtr& call, SpgemmRequest request,
                    Reply<SpgemmResult> reply);

}  // namespace tilegraph::engine
