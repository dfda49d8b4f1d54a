#include "absl/strings/match.h"
#include "common/status.h"
#include "formats/arrays/file.h"
#include "formats/csv_writer.h"
#include "formats/graph.h"
#include "formats/graph_archive.h"
#include "formats/matrix_market.h"
#include "formats/tables/text.h"

namespace tilegraph::formats {
namespace {

absl::Status WriteEdges(std::ostream& out, const Graph& graph) {
  const Matrix& matrix = graph.matrix;
  const std::vector<int32_t> rows = RowIndicesOf(matrix);
  Array weights;
  if (matrix.values) {
    TG_ASSIGN_OR_RETURN(weights, Convert<double>(*matrix.values));
  }
  out << (graph.bipartite ? "user,item" : "source,target") << (matrix.values ? ",weight\n" : "\n");
  const std::vector<int32_t>& firsts = graph.bipartite ? rows : matrix.columns;
  const std::vector<int32_t>& seconds = graph.bipartite ? matrix.columns : rows;
  WriteLines(out, matrix.entries(), 3, [&](int64_t i, std::string& text) {
    AppendCsvId(text, graph.names, firsts[i]);
    AppendCsvId(text += ',', graph.bipartite ? graph.item_names : graph.names, seconds[i]);
    if (matrix.values) AppendNumber(text += ',', weights.elements<double>()[i]);
  });
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteGraph(const std::string& path, const Graph& graph) {
  if (absl::EndsWithIgnoreCase(path, ".npz")) return WriteGraphArchive(path, graph);
  if (absl::EndsWithIgnoreCase(path, ".mtx")) {
    return WriteFile(path, [&](std::ostream& out) { return WriteMatrixMarket(out, graph.matrix); });
  }
  if (absl::EndsWithIgnoreCase(path, ".csv")) {
    return WriteFile(path, [&](std::ostream& out) { return WriteEdges(out, graph); });
  }
  return Invalid(path, ": a graph is saved as .npz, .mtx or .csv");
}

}  // namespace tilegraph::formats
