#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/engine/dense.h"
#include "server/engine/engine.h"
#include "server/store/graph_version.h"

// A resident graph as users look at it or take it away. All of it takes a pass over the graph, so
// it belongs on a lane.

namespace tilegraph::engine {

struct RowLengths {
  int64_t min = 0, median = 0, p99 = 0, max = 0;
  double mean = 0;
  int64_t empty_rows = 0;
};

RowLengths SummarizeRows(const backend::Graph& matrix);

// int64 [min(size, rows), min(size, cols)]: the entries in each cell of a grid over the matrix.
struct Pictures {
  Dense loaded;
  Dense reordered;  // in the order that the kernels use; absent if that is the same
};

absl::StatusOr<Pictures> DrawMatrix(const backend::Graph& matrix, int32_t size);

// CSR with sorted columns, in host memory.
struct CsrArrays {
  Dense row_offsets, columns;
  Dense values;  // absent if every entry is 1
};

CsrArrays ExportMatrix(const backend::Graph& matrix);

// On the device; of a bipartite graph, the users' and then the items'. Absent if there are none.
absl::StatusOr<Dense> ExportFeatures(Call& call, const store::GraphVersion& graph);

}  // namespace tilegraph::engine
