#include "server/store/graph_version.h"

#include <atomic>

#include "absl/strings/str_cat.h"
#include "server/base/limits.h"

namespace tilegraph::store {

using backend::Graph;

uint64_t NextSerial() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

IdTable GraphVersion::ColumnIds() const {
  if (nodes.bipartite()) return nodes.table(Side::kItems);
  return matrix->cols() == matrix->rows() ? nodes.table() : IdTable(matrix->cols());
}

int64_t GraphVersion::device_bytes() const {
  const auto bytes = [](const Graph& part) { return part.base()->stats().device_bytes; };
  return bytes(*matrix) + (graph != matrix ? bytes(*graph) : 0) + graph->placed_feature_bytes();
}

int64_t GraphVersion::host_bytes() const {
  constexpr int64_t kPendingEdgeBytes = 200;  // mostly the records of their rows and columns
  const auto bytes = [](const Graph& part) {
    return part.base()->host().bytes() + part.pending().edges * kPendingEdgeBytes;
  };
  return bytes(*matrix) + (graph != matrix ? bytes(*graph) : 0) +
         graph->pending().feature_rows * graph->feature_row_bytes() + nodes.table().bytes() +
         nodes.table(Side::kItems).bytes();
}

absl::StatusOr<std::shared_ptr<const Graph>> GraphVersion::ForModels() const {
  const auto refuse = [&](const auto&... why) {
    return absl::FailedPreconditionError(
        absl::StrCat("a model cannot run on the graph ", base::Quoted(name), ": ", why...));
  };
  if (graph->rows() != graph->cols()) {
    return refuse("its matrix is ", graph->rows(), " x ", graph->cols(),
                  ", not square; if it links users to items, load it with --bipartite");
  }
  if (graph->complex()) {
    return refuse("its weights are complex");
  }
  if (!oriented) {
    return refuse(
        "its matrix is not symmetric, and may be meant either way round; load it with --rows "
        "sources (as PyG's to_scipy_sparse_matrix writes it) or --rows targets");
  }
  return graph;
}

}  // namespace tilegraph::store
