#include "formats/edge_list.h"

#include "formats/arrays/file.h"
#include "formats/arrays/within.h"
#include "formats/edge_columns.h"
#include "formats/matrix_market.h"
#include "formats/numbering.h"
#include "formats/repeats.h"

namespace tilegraph::formats {
namespace {

absl::StatusOr<EdgeColumns> ReadColumns(Bytes file, const EdgeOptions& options, bool bipartite) {
  const auto matrix = [] { return Invalid("expected a list of edges, but this is a matrix"); };
  if (HasMatrixMarketBanner(file.view())) return matrix();
  if (!ArrayFile::Recognizes(file.view())) {
    return ReadEdgeTable(std::move(file), options, bipartite, EdgeUse::kUpdate);
  }
  TG_ASSIGN_OR_RETURN(const ArrayFile arrays, ArrayFile::Open(file));
  if (arrays.scipy()) return matrix();
  TG_ASSIGN_OR_RETURN(const Array index, arrays.GetAny({"edge_index"}));
  return ReadEdgeIndex(index, arrays, options, bipartite);
}

absl::StatusOr<EdgeList> Parse(Bytes file, const EdgeOptions& options, bool bipartite) {
  TG_ASSIGN_OR_RETURN(EdgeColumns edges, ReadColumns(std::move(file), options, bipartite));
  if (edges.bipartite || (edges.undirected.empty() && !options.undirected)) {
    return EdgeList{CopyOf(std::move(edges.ends[0])), CopyOf(std::move(edges.ends[1])),
                    std::move(edges.weights), std::move(edges.understood)};
  }
  TG_ASSIGN_OR_RETURN(Numbering nodes, NumberByRank(std::move(edges.ends)));
  Matrix matrix{.rows = nodes.count,
                .cols = nodes.count,
                .row_indices = std::move(nodes.rows[1]),
                .columns = std::move(nodes.rows[0]),
                .values = std::move(edges.weights)};
  TG_RETURN_IF_ERROR(AddReverses(matrix, std::move(edges.undirected)));
  if (options.undirected) TG_RETURN_IF_ERROR(AddMissingReverses(matrix));
  edges.understood.emplace_back("direction: undirected");
  return EdgeList{IdsAt(*nodes.names, matrix.columns), IdsAt(*nodes.names, matrix.row_indices),
                  std::move(matrix.values), std::move(edges.understood)};
}

}  // namespace

absl::StatusOr<EdgeList> ReadEdgeList(const std::string& path, const EdgeOptions& options,
                                      bool bipartite) {
  TG_ASSIGN_OR_RETURN(Bytes file, ReadFile(path));
  return Within(path, Parse(std::move(file), options, bipartite));
}

}  // namespace tilegraph::formats
