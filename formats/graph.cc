#include "formats/graph.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "formats/arrays/file.h"
#include "formats/arrays/within.h"
#include "formats/graph_archive.h"
#include "formats/graph_from_edges.h"
#include "formats/matrix_market.h"
#include "formats/node_order.h"
#include "formats/repeats.h"
#include "formats/tables/text.h"

namespace tilegraph::formats {
namespace {

absl::StatusOr<Graph> ApplyMatrixOptions(Graph graph, std::string_view format,
                                         const GraphOptions& options) {
  const EdgeOptions& edges = options.edges;
  if (!edges.source_column.empty() || !edges.target_column.empty() || options.num_nodes ||
      (!edges.weight_column.empty() && edges.weight_column != kNoColumn)) {
    return Invalid("this is a matrix; --num-nodes and the choice of columns are for edge lists");
  }
  Matrix& matrix = graph.matrix;
  if (edges.weight_column == kNoColumn) matrix.values.reset();
  graph.bipartite = graph.bipartite || options.bipartite;
  graph.oriented = graph.oriented || options.rows != Rows::kUnstated;
  if (options.rows == Rows::kSources) {
    matrix = Transpose(std::move(matrix));
    if (graph.bipartite && graph.features) return Invalid("--rows would misplace its features");
    if (graph.bipartite) std::swap(graph.names, graph.item_names);
  }
  if (const int64_t first = options.first_id.value_or(0); first != 0) {
    graph.names = ConsecutiveIds(first, matrix.rows);
    if (graph.bipartite) graph.item_names = ConsecutiveIds(first, matrix.cols);
  }
  graph.understood = {
      absl::StrCat("format: ", format),
      absl::StrCat("matrix: ", matrix.rows, " × ", matrix.cols, " with ", matrix.entries(),
                   " entries, ", options.rows == Rows::kSources ? "transposed" : "as written"),
      absl::StrCat("weights: ", matrix.values ? NameOf(matrix.values->dtype) : "none")};
  return graph;
}

absl::StatusOr<Graph> FromArrays(const Bytes& file, const GraphOptions& options,
                                 const std::optional<NodeTable>& features) {
  TG_ASSIGN_OR_RETURN(const ArrayFile arrays, ArrayFile::Open(file));
  if (const NpzReader* archive = arrays.scipy()) {
    TG_ASSIGN_OR_RETURN(Graph graph, ParseGraphArchive(*archive));
    if (features) graph.features.reset();
    return ApplyMatrixOptions(std::move(graph), "SciPy .npz", options);
  }
  TG_ASSIGN_OR_RETURN(const Array array, arrays.GetAny({"edge_index"}));
  const std::vector<int64_t>& shape = array.shape;
  const bool square = shape.size() == 2 && shape[0] == shape[1];
  const bool two_edges =
      square && shape[0] == 2 && IsInteger(array.dtype) && array.dtype != DType::kBool;
  // With a side of 3 it could be edges with weights.
  const bool wide = shape.size() == 2 && std::min(shape[0], shape[1]) > 3;
  if (wide || (square && !two_edges)) {
    TG_ASSIGN_OR_RETURN(Matrix matrix, FromDense(array));
    return ApplyMatrixOptions({std::move(matrix)}, "dense matrix", options);
  }
  TG_ASSIGN_OR_RETURN(EdgeColumns edges,
                      ReadEdgeIndex(array, arrays, options.edges, options.bipartite));
  return GraphFromEdges(std::move(edges), options, features);
}

absl::StatusOr<Graph> FromAnyFormat(Bytes file, bool named_mtx, const GraphOptions& options,
                                    const std::optional<NodeTable>& features) {
  if (ArrayFile::Recognizes(file.view())) return FromArrays(file, options, features);
  const absl::StatusOr<Bytes> text = DecodeText(file);  // Parquet is not, and goes on below
  if (text.ok() && (named_mtx || HasMatrixMarketBanner(text->view()))) {
    TG_ASSIGN_OR_RETURN(Matrix matrix, ParseMatrixMarket(text->view()));
    return ApplyMatrixOptions({std::move(matrix)}, "Matrix Market", options);
  }
  TG_ASSIGN_OR_RETURN(EdgeColumns edges,
                      ReadEdgeTable(text.value_or(std::move(file)), options.edges,
                                    options.bipartite, EdgeUse::kGraph));
  return GraphFromEdges(std::move(edges), options, features);
}

absl::Status MakeUndirected(Graph& graph) {
  Matrix& matrix = graph.matrix;
  if (matrix.rows != matrix.cols) {
    return Invalid("--undirected needs a square matrix, not ", matrix.rows, " × ", matrix.cols);
  }
  const int64_t before = matrix.entries();
  TG_RETURN_IF_ERROR(AddMissingReverses(matrix));
  graph.understood.push_back(absl::StrCat("direction: undirected; ", matrix.entries() - before,
                                          " missing reverse edges added"));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Graph> ReadGraph(const std::string& path, const GraphOptions& options) {
  if (options.first_id > INT64_MAX - kMaxExtent) return Invalid("--first-id is too large");
  TG_ASSIGN_OR_RETURN(Bytes file, ReadFile(path));
  std::optional<NodeTable> features;
  if (!options.features_path.empty()) {
    TG_ASSIGN_OR_RETURN(features, ReadFeatures(options.features_path, options.features));
  }
  const bool named_mtx =
      absl::EndsWithIgnoreCase(path, ".mtx") || absl::EndsWithIgnoreCase(path, ".mtx.gz");
  TG_ASSIGN_OR_RETURN(Graph graph,
                      Within(path, FromAnyFormat(std::move(file), named_mtx, options, features)));
  if (options.edges.undirected && !graph.bipartite) {
    TG_RETURN_IF_ERROR(Within(path, MakeUndirected(graph)));
  }
  if (features) {
    if (!graph.features) {
      TG_ASSIGN_OR_RETURN(graph.features,
                          Within(options.features_path, InNodeOrder(*features, graph)));
    }
    graph.understood.push_back(features->understood[0]);
  }
  return graph;
}

}  // namespace tilegraph::formats
