#include <algorithm>
#include <cmath>
#include <utility>

#include "common/status.h"
#include "formats/repeats.h"
#include "kernels/format/if_weighted.h"
#include "server/store/batch.h"
#include "server/store/host_data.h"

namespace tilegraph::store {
namespace {

using backend::Entry;

int64_t CountOf(const NodeFeatures& part) { return SizeOf(part.ids) + SizeOf(part.item_ids); }

std::string DescribeEdge(const Edges& edges, int64_t i) {
  return absl::StrCat("from ", Describe(edges.sources, i), " to ", Describe(edges.targets, i),
                      " (at position ", i, ")");
}

bool IsFinite(std::complex<double> value) {
  return std::isfinite(value.real()) && std::isfinite(value.imag());
}

// Fills a batch from the parts of an update, in their order.
class Resolver {
 public:
  Resolver(const GraphVersion& graph, const base::Limits& limits, bool undirected)
      : graph_(graph),
        limits_(limits),
        nodes_(graph.nodes),
        rectangular_(graph.graph->rows() != graph.graph->cols()),
        mirrored_(undirected && !nodes_.bipartite()) {}

  Batch Finish() && { return std::move(batch_); }

  absl::Status AddNodes(const NodeFeatures& part) {
    if (CountOf(part) == 0) return SetFeatures(part);
    if (rectangular_) return Invalid("a matrix that is not square has no nodes to add to");
    TG_RETURN_IF_ERROR(limits_.nodes.Check(nodes_.size() + CountOf(part)));
    TG_RETURN_IF_ERROR(CheckExtent(nodes_.size() + CountOf(part), "nodes"));
    TG_RETURN_IF_ERROR(CheckIdLengths(part.ids, limits_));
    TG_RETURN_IF_ERROR(CheckIdLengths(part.item_ids, limits_));
    TG_ASSIGN_OR_RETURN(nodes_, nodes_.With(part.ids, Side::kNodes));
    TG_ASSIGN_OR_RETURN(nodes_, nodes_.With(part.item_ids, Side::kItems));
    batch_.added_ids = part.ids;
    batch_.added_item_ids = part.item_ids;
    const bool featured = graph_.graph->feature_width() > 0 || part.features.defined();
    return featured ? SetFeatures(part) : absl::OkStatus();
  }

  absl::Status RemoveEdges(const Edges& edges) {
    TG_ASSIGN_OR_RETURN(const std::vector<Entry> entries, EntriesOf(edges));
    for (int64_t i = 0; i < std::ssize(entries); ++i) {
      if (!graph_.matrix->HasEntry(entries[i])) {
        return absl::NotFoundError(absl::StrCat("the graph has no edge ", DescribeEdge(edges, i)));
      }
      batch_.changes.removed.push_back(entries[i]);
      if (mirrored_) batch_.changes.removed.push_back({entries[i].col, entries[i].row});
    }
    return absl::OkStatus();
  }

  absl::Status AddEdges(const Edges& edges) {
    backend::Changes& changes = batch_.changes;
    TG_ASSIGN_OR_RETURN(changes.added, EntriesOf(edges));
    TG_ASSIGN_OR_RETURN(changes.weights, WeightsOf(edges));
    if (mirrored_) AddReverses();
    const int64_t entries = graph_.matrix->entries() + std::ssize(changes.added);
    TG_RETURN_IF_ERROR(limits_.entries.Check(entries));
    return CheckExtent(nodes_.bipartite() ? 2 * entries : entries, "entries");
  }

  absl::Status SetFeatures(const NodeFeatures& part) {
    const at::Tensor& given = part.features;
    const int64_t count = CountOf(part), width = graph_.graph->feature_width();
    if (count == 0 && (!given.defined() || given.numel() == 0)) return absl::OkStatus();
    if (width == 0) return Invalid("the graph was loaded without features");
    const std::string first = count == 0             ? "no node"
                              : SizeOf(part.ids) > 0 ? "node " + Describe(part.ids, 0)
                                                     : "item " + Describe(part.item_ids, 0);
    if (!given.defined()) return Invalid(first, " needs ", width, " features, and has none");
    if (given.dim() == 2 && given.size(0) == count && given.size(1) != width) {
      return Invalid(first, " has ", given.size(1), " features, but the graph's width is ", width);
    }
    if (given.sizes() != at::IntArrayRef{count, width}) {
      return Invalid("the features have shape ", c10::str(given.sizes()), ", not [", count, ", ",
                     width, "]");
    }
    if (given.is_complex()) return Invalid("the features are complex, and must be real");

    backend::Changes& changes = batch_.changes;
    TG_ASSIGN_OR_RETURN(const auto rows, nodes_.RowsOf(part.ids));
    TG_ASSIGN_OR_RETURN(const auto item_rows, nodes_.RowsOf(part.item_ids, Side::kItems));
    const int64_t earlier = std::ssize(changes.feature_rows);
    changes.feature_rows.insert(changes.feature_rows.end(), rows.begin(), rows.end());
    changes.feature_rows.insert(changes.feature_rows.end(), item_rows.begin(), item_rows.end());
    const at::Tensor all = given.new_empty({earlier + count, width}, graph_.graph->feature_type());
    if (earlier > 0) all.narrow(0, 0, earlier).copy_(changes.features);
    all.narrow(0, earlier, count).copy_(given);
    changes.features = all;
    return absl::OkStatus();
  }

 private:
  static absl::Status CheckExtent(int64_t count, const char* what) {
    if (count <= kMaxExtent) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrCat(count, " ", what, " are more than a graph can have: ", kMaxExtent));
  }

  absl::StatusOr<std::vector<Entry>> EntriesOf(const Edges& edges) const {
    if (SizeOf(edges.sources) != SizeOf(edges.targets)) {
      return Invalid("there are ", SizeOf(edges.sources), " sources for ", SizeOf(edges.targets),
                     " targets");
    }
    if (rectangular_ && mirrored_) return Invalid("a matrix that is not square has no reverses");
    const bool bipartite = nodes_.bipartite();
    const auto sources =
        (rectangular_ ? Nodes(IdTable(graph_.matrix->cols())) : nodes_).RowsOf(edges.sources);
    TG_RETURN_IF_ERROR(Within("sources", sources.status()));
    const auto targets = nodes_.RowsOf(edges.targets, bipartite ? Side::kItems : Side::kNodes);
    TG_RETURN_IF_ERROR(Within("targets", targets.status()));
    std::vector<Entry> entries(sources->size());
    for (size_t i = 0; i < entries.size(); ++i) {
      const int32_t source = nodes_.IndexOf((*sources)[i]), target = nodes_.IndexOf((*targets)[i]);
      entries[i] = bipartite ? Entry{source, target} : Entry{target, source};
    }
    return entries;
  }

  absl::StatusOr<kernels::Values> WeightsOf(const Edges& edges) const {
    const at::Tensor& weights = edges.weights;
    if (!weights.defined()) return kernels::Values();
    if (weights.dim() != 1 || weights.size(0) != SizeOf(edges.sources)) {
      return Invalid("the weights have shape ", c10::str(weights.sizes()), ", but there are ",
                     SizeOf(edges.sources), " edges");
    }
    const std::optional<kernels::DType> type = graph_.matrix->value_type();
    if (weights.is_complex() && !graph_.matrix->complex()) {
      return Invalid("the weights are complex, but the matrix is real");
    }
    kernels::Values values = ToValues(type ? weights.to(backend::TorchType(*type)) : weights);
    std::optional<int64_t> first_bad;
    bool all_ones = true;
    kernels::IfWeighted(values, [&]<typename T>(const std::vector<T>& held) {
      const auto bad = std::ranges::find_if_not(held, IsFinite);
      if (bad != held.end()) first_bad = bad - held.begin();
      all_ones = std::ranges::count(held, T(1)) == std::ssize(held);
    });
    if (first_bad) {
      return Invalid("the weight of the edge ", DescribeEdge(edges, *first_bad),
                     " is not a finite ", kernels::NameOf(*kernels::TypeOf(values)));
    }
    return all_ones ? kernels::Values() : std::move(values);
  }

  void AddReverses() {
    std::vector<Entry>& added = batch_.changes.added;
    std::vector<int32_t> rows, cols, positions;
    for (const Entry& entry : added) {
      positions.push_back(static_cast<int32_t>(rows.size()));
      rows.push_back(entry.row);
      cols.push_back(entry.col);
    }
    for (const int32_t i : formats::LackingReverses(rows, cols)) {
      added.push_back({cols[i], rows[i]});
      positions.push_back(i);
    }
    batch_.changes.weights = kernels::Take(batch_.changes.weights, positions);
  }

  const GraphVersion& graph_;
  const base::Limits& limits_;
  Nodes nodes_;
  const bool rectangular_;
  const bool mirrored_;
  Batch batch_;
};

}  // namespace

absl::StatusOr<Batch> Resolve(const GraphVersion& graph, const Update& update,
                              const base::Limits& limits) {
  TG_RETURN_IF_ERROR(
      limits.update_items.Check(CountOf(update.add_nodes) + SizeOf(update.remove_edges.sources) +
                                SizeOf(update.add_edges.sources) + CountOf(update.set_features)));
  Resolver resolver(graph, limits, update.undirected);
  TG_RETURN_IF_ERROR(Within("adding nodes", resolver.AddNodes(update.add_nodes)));
  TG_RETURN_IF_ERROR(Within("removing edges", resolver.RemoveEdges(update.remove_edges)));
  TG_RETURN_IF_ERROR(Within("adding edges", resolver.AddEdges(update.add_edges)));
  TG_RETURN_IF_ERROR(Within("setting features", resolver.SetFeatures(update.set_features)));
  return std::move(resolver).Finish();
}

}  // namespace tilegraph::store
