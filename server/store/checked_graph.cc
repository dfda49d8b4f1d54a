#include "server/store/checked_graph.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "common/status.h"
#include "formats/repeats.h"
#include "server/store/host_data.h"

namespace tilegraph::store {
namespace {

using kernels::Csr;

// A matrix, and where each entry stood in the input; see CsrFromCoordinates.
struct Sorted {
  Csr csr;
  std::vector<int32_t> origins;
};

absl::Status CheckIndexTensor(const char* what, const at::Tensor& tensor) {
  if (!tensor.defined()) return Invalid("the matrix has no ", what);
  if (tensor.dim() == 1 &&
      (tensor.scalar_type() == at::kInt || tensor.scalar_type() == at::kLong)) {
    return absl::OkStatus();
  }
  return Invalid("the ", what, " must be a list of int32 or int64, not ", c10::str(tensor.sizes()),
                 " of ", c10::toString(tensor.scalar_type()));
}

absl::Status CheckSizes(const GraphSource& source, const base::Limits& limits) {
  if (source.rows < 0 || source.cols < 0) {
    return Invalid("the shape ", source.rows, " x ", source.cols, " is negative");
  }
  TG_RETURN_IF_ERROR(limits.nodes.Check(std::max(source.rows, source.cols)));
  TG_RETURN_IF_ERROR(source.row_offsets.defined()
                         ? CheckIndexTensor("row pointers", source.row_offsets)
                         : CheckIndexTensor("row indices", source.row_indices));
  TG_RETURN_IF_ERROR(CheckIndexTensor("column indices", source.columns));
  TG_RETURN_IF_ERROR(limits.entries.Check(source.columns.numel()));
  if (source.values.defined() && source.values.dim() != 1) {
    return Invalid("the values must be a list, but have shape ", c10::str(source.values.sizes()));
  }
  if (source.bipartite) {
    if (source.rows + source.cols <= kMaxExtent && 2 * source.columns.numel() <= kMaxExtent) {
      return absl::OkStatus();
    }
    return absl::ResourceExhaustedError(
        absl::StrCat("linked both ways, the graph has over ", kMaxExtent, " nodes or entries"));
  }
  if (source.item_ids) return Invalid("item ids are given, but the graph is not bipartite");
  if (source.rows != source.cols && (source.undirected || source.ids)) {
    return Invalid("a ", source.rows, " x ", source.cols, " matrix is not square, so it cannot ",
                   source.ids ? "have node ids" : "be undirected", "; is it bipartite?");
  }
  return absl::OkStatus();
}

template <typename Index>
absl::StatusOr<Sorted> SortAs(const GraphSource& source) {
  const bool compressed = source.row_offsets.defined();
  const at::ScalarType type = c10::CppTypeToScalarType<Index>::value;
  const at::Tensor rows =
      (compressed ? source.row_offsets : source.row_indices).to(type).contiguous();
  const at::Tensor columns = source.columns.to(type).contiguous();
  const auto build =
      compressed ? kernels::CsrFromCompressed<Index> : kernels::CsrFromCoordinates<Index>;
  Sorted sorted;
  TG_ASSIGN_OR_RETURN(sorted.csr, build(source.rows, source.cols,
                                        {rows.const_data_ptr<Index>(), size_t(rows.numel())},
                                        {columns.const_data_ptr<Index>(), size_t(columns.numel())},
                                        ToValues(source.values), &sorted.origins));
  return sorted;
}

absl::StatusOr<Sorted> Sort(const GraphSource& source) {
  const at::Tensor& rows = source.row_offsets.defined() ? source.row_offsets : source.row_indices;
  const bool narrow = rows.scalar_type() == at::kInt && source.columns.scalar_type() == at::kInt;
  return narrow ? SortAs<int32_t>(source) : SortAs<int64_t>(source);
}

// Transposes the matrix, adds the missing reverse edges after the others, or does both.
absl::StatusOr<Sorted> Reorient(const Sorted& sorted, bool transpose, bool undirected) {
  const Csr& matrix = sorted.csr;
  const int32_t entries = matrix.entries();
  std::vector<int32_t> rows(entries), cols(entries), positions(entries);  // in the user's order
#pragma omp parallel for if (entries > 1 << 18) schedule(dynamic, 1024)
  for (int32_t row = 0; row < matrix.rows; ++row) {
    for (int32_t i = matrix.offsets[row]; i < matrix.offsets[row + 1]; ++i) {
      const int32_t origin = sorted.origins.empty() ? i : sorted.origins[i];
      rows[origin] = row;
      cols[origin] = matrix.columns[i];
      positions[origin] = i;
    }
  }
  for (const int32_t i :
       undirected ? formats::LackingReverses(rows, cols) : std::vector<int32_t>()) {
    rows.push_back(cols[i]);
    cols.push_back(rows[i]);
    positions.push_back(positions[i]);
  }
  if (transpose) rows.swap(cols);
  Sorted result;
  TG_ASSIGN_OR_RETURN(
      result.csr, kernels::CsrFromCoordinates<int32_t>(
                      transpose ? matrix.cols : matrix.rows, transpose ? matrix.rows : matrix.cols,
                      rows, cols, kernels::Take(matrix.values, positions), &result.origins));
  return result;
}

absl::StatusOr<IdTable> MakeTable(std::optional<Ids> ids, int32_t size, const char* axis,
                                  const base::Limits& limits) {
  if (!ids) return IdTable(size);
  if (SizeOf(*ids) != size)
    return Invalid("there are ", SizeOf(*ids), " ids for ", size, " ", axis);
  TG_RETURN_IF_ERROR(CheckIdLengths(*ids, limits));
  return IdTable::Create(*std::move(ids));
}

absl::StatusOr<at::Tensor> CheckFeatures(const at::Tensor& features, const Nodes& nodes,
                                         const base::Limits& limits) {
  if (!features.defined()) return features;
  if (features.dim() != 2 || features.size(0) != nodes.size() || features.size(1) == 0) {
    return Invalid("the features have shape ", c10::str(features.sizes()),
                   ", but the graph needs [", nodes.size(), ", width]",
                   nodes.bipartite() ? ": the users and then the items" : "");
  }
  TG_RETURN_IF_ERROR(limits.width.Check(features.size(1)));
  if (features.is_complex()) return Invalid("the features are complex, and must be real");
  return features.is_floating_point() ? features : features.to(at::kFloat);
}

absl::StatusOr<CheckedGraph> Build(GraphSource source, std::optional<bool> symmetric,
                                   std::span<const Side> added, const base::Limits& limits,
                                   base::MemoryBudget& budget) {
  TG_RETURN_IF_ERROR(CheckSizes(source, limits));
  const bool transpose = source.orientation == Rows::kSources;
  const bool undirected = source.undirected && !source.bipartite;
  const int64_t rows = source.rows + (transpose || source.bipartite ? source.cols : 0);
  TG_ASSIGN_OR_RETURN(const base::Reservation least,
                      budget.Reserve(8 * (rows + source.columns.numel()), "the graph"));

  TG_ASSIGN_OR_RETURN(Sorted sorted, Sort(source));
  if (transpose || undirected) {
    TG_ASSIGN_OR_RETURN(sorted, Reorient(sorted, transpose, undirected));
    TG_RETURN_IF_ERROR(limits.entries.Check(sorted.csr.entries()));
  }
  CheckedGraph graph{.matrix = std::make_shared<const Csr>(std::move(sorted.csr))};
  if (!sorted.origins.empty()) {
    graph.edge_order = std::make_shared<const std::vector<int32_t>>(std::move(sorted.origins));
  }

  TG_ASSIGN_OR_RETURN(IdTable ids,
                      MakeTable(std::move(source.ids), graph.matrix->rows, "rows", limits));
  if (source.bipartite) {
    TG_ASSIGN_OR_RETURN(IdTable items, MakeTable(std::move(source.item_ids), graph.matrix->cols,
                                                 "columns", limits));
    graph.nodes = Nodes(std::move(ids), std::move(items), added);
  } else {
    graph.nodes = Nodes(std::move(ids));
  }
  TG_ASSIGN_OR_RETURN(graph.features, CheckFeatures(source.features, graph.nodes, limits));

  graph.symmetric = symmetric ? *symmetric : kernels::IsSymmetric(*graph.matrix);
  graph.oriented = source.orientation != Rows::kUnstated || source.bipartite || graph.symmetric;
  return graph;
}

// Stored positions, each under `bound`; none if the array is absent.
absl::StatusOr<std::vector<int32_t>> Positions(const std::optional<formats::Array>& array,
                                               int64_t bound, const char* name) {
  if (!array) return std::vector<int32_t>();
  TG_ASSIGN_OR_RETURN(std::vector<int32_t> positions, formats::ToVector<int32_t>(*array));
  if (std::ranges::all_of(positions, [&](int32_t i) { return i >= 0 && i < bound; })) {
    return positions;
  }
  return absl::DataLossError(absl::StrCat(name, " holds a value outside 0 to ", bound - 1));
}

}  // namespace

absl::StatusOr<CheckedGraph> Check(GraphSource source, const base::Limits& limits,
                                   base::MemoryBudget& budget) {
  return Build(std::move(source), std::nullopt, {}, limits, budget);
}

absl::StatusOr<CheckedGraph> Check(snapshot::Graph stored, const base::Limits& limits,
                                   base::MemoryBudget& budget) {
  const auto tensor = [](const std::optional<formats::Array>& array) {
    return array ? ToTensor(*array) : at::Tensor();
  };
  GraphSource source{.rows = stored.rows,
                     .cols = stored.cols,
                     .row_offsets = tensor(stored.row_offsets),
                     .row_indices = tensor(stored.row_indices),
                     .columns = tensor(stored.columns),
                     .values = tensor(stored.values),
                     .orientation = stored.oriented ? Rows::kTargets : Rows::kUnstated,
                     .bipartite = stored.bipartite,
                     .ids = std::move(stored.names),
                     .item_ids = std::move(stored.item_names),
                     .features = tensor(stored.features)};
  TG_ASSIGN_OR_RETURN(const auto sides, Positions(stored.added_sides, 2, "added_sides"));
  if (std::ranges::count(sides, 0) > stored.rows || std::ranges::count(sides, 1) > stored.cols) {
    return absl::DataLossError("added_sides lists more nodes than the graph has");
  }
  std::vector<Side> added;
  added.reserve(sides.size());
  for (const int32_t side : sides) added.push_back(static_cast<Side>(side));
  TG_ASSIGN_OR_RETURN(CheckedGraph graph,
                      Build(std::move(source), stored.symmetric, added, limits, budget));

  graph.orders.entries = stored.ordered_entries;
  TG_ASSIGN_OR_RETURN(graph.orders.matrix, Positions(stored.row_order, stored.rows, "row_order"));
  TG_ASSIGN_OR_RETURN(graph.orders.linked,
                      Positions(stored.linked_row_order, graph.nodes.size(), "linked_row_order"));
  if (stored.edge_order) {
    TG_ASSIGN_OR_RETURN(auto order,
                        Positions(stored.edge_order, graph.matrix->entries(), "edge_order"));
    if (std::ssize(order) != graph.matrix->entries()) {
      return absl::DataLossError("edge_order is not as long as the matrix has entries");
    }
    graph.edge_order = std::make_shared<const std::vector<int32_t>>(std::move(order));
  }
  return graph;
}

}  // namespace tilegraph::store
