#include "server/engine/loads.h"

#include <algorithm>

#include "common/status.h"
#include "server/store/store.h"

namespace tilegraph::engine {

absl::Status CheckGraphLoad(const Engine& engine, std::string_view name, int64_t rows,
                            int64_t cols) {
  TG_RETURN_IF_ERROR(base::CheckName("graph", name, engine.limits()));
  if (rows < 0 || cols < 0) return Invalid("a matrix cannot be ", rows, " x ", cols);
  return engine.limits().nodes.Check(std::max(rows, cols));
}

absl::StatusOr<store::GraphHandle> LoadGraph(Engine& engine, Call& call, std::string_view name,
                                             store::GraphSource source) {
  TG_RETURN_IF_ERROR(CheckGraphLoad(engine, name, source.rows, source.cols));
  const int64_t entries = source.columns.defined() ? source.columns.numel() : 0;
  TG_RETURN_IF_ERROR(engine.limits().entries.Check(entries));
  // An empty matrix is a few bytes to send, yet takes memory for every node that it claims.
  const int64_t node_bytes = 24 * (source.rows + source.cols);
  // A column, the entry's origin and its value, once more for each reverse that is made.
  const int64_t entry_bytes = 8 + (source.values.defined() ? source.values.element_size() : 0);
  const int copies = source.undirected || source.bipartite ? 4 : 2;
  TG_RETURN_IF_ERROR(call.Reserve(engine.host_memory(), node_bytes + copies * entries * entry_bytes,
                                  "loading the graph"));
  return engine.store().LoadGraph(name, std::move(source));
}

}  // namespace tilegraph::engine
