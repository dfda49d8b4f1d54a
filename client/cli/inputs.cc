#include "client/cli/inputs.h"

#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "client/cli/messages.h"
#include "client/cli/nodes.h"
#include "common/status.h"
#include "formats/arrays/npy.h"
#include "formats/node_list.h"
#include "formats/node_table.h"

namespace tilegraph::cli {
namespace {

using client::Client;
using formats::Array;
using formats::NodeIds;
using formats::NodeTable;

client::NodeFeatures OnSide(bool items, NodeIds ids, std::optional<Array> features) {
  client::NodeFeatures nodes = {.features = std::move(features)};
  (items ? nodes.nodes.item_ids : nodes.nodes.ids) = std::move(ids);
  return nodes;
}

absl::StatusOr<client::NodeFeatures> ReadNewNodes(const std::string& path,
                                                  const v1::GraphInfo& graph,
                                                  const Arguments& arguments) {
  const bool items = arguments.update.items;
  if (graph.feature_width() == 0) {
    TG_ASSIGN_OR_RETURN(formats::NodeList ids,
                        formats::ReadNodeList(path, arguments.reading.features));
    if (std::holds_alternative<Array>(ids)) return Invalid(path, " is a mask, not a list of ids");
    return OnSide(items, std::get<NodeIds>(std::move(ids)), std::nullopt);
  }
  TG_ASSIGN_OR_RETURN(NodeTable table, formats::ReadFeatures(path, arguments.reading.features));
  if (!table.ids) {
    if ((items ? graph.item_id_kind() : graph.id_kind()) != v1::ID_KIND_ROW_NUMBERS) {
      return Invalid(path, ": the graph's nodes have names, so new ones need an --id-column");
    }
    table.ids = formats::ConsecutiveIds(items ? graph.cols() : graph.rows(), table.values.shape[0]);
  }
  return OnSide(items, *std::move(table.ids), table.values);
}

absl::StatusOr<client::Edges> ReadEdges(const std::string& path, const v1::GraphInfo& graph,
                                        const Arguments& arguments) {
  return formats::ReadEdgeList(path, arguments.reading.edges, graph.bipartite());
}

absl::StatusOr<client::Operand> ReadRequestFeatures(const Client& client,
                                                    const v1::GraphInfo& graph,
                                                    const Arguments& arguments) {
  const std::string& path = arguments.forward.features;
  if (path.starts_with('@')) return HeldNamed(path);
  TG_ASSIGN_OR_RETURN(const auto table, formats::ReadFeatures(path, arguments.reading.features));
  if (!table.ids && HasRowNumbers(graph)) return table.values;
  TG_ASSIGN_OR_RETURN(const auto all, ForEveryNode(client, arguments, path, table));
  return all.values;
}

absl::StatusOr<client::NodeFeatures> NewFeatures(const Client& client, const v1::GraphInfo& graph,
                                                 const Arguments& arguments, NodeTable table) {
  const std::string& path = arguments.update.set_features;
  const bool items = arguments.update.items;
  if (items && !graph.bipartite()) return Invalid("--items is for a bipartite graph");
  if (!table.ids && graph.feature_width() > 0 &&
      table.values.shape[1] == graph.feature_width() + 1) {
    return Invalid(path, " has one column more than the graph's ", graph.feature_width(),
                   " features; if the first holds node ids, pass --id-column 1");
  }
  const bool both_sides = graph.bipartite() && table.values.shape[0] == graph.rows() + graph.cols();
  if (table.ids && !both_sides) return OnSide(items, *std::move(table.ids), table.values);
  TG_ASSIGN_OR_RETURN(NodeValues all, ForEveryNode(client, arguments, path, table));
  return client::NodeFeatures{std::move(all.nodes), all.values};
}

}  // namespace

client::Held HeldNamed(std::string_view argument) {
  return {.name = std::string(absl::StripPrefix(argument, "@"))};
}

absl::StatusOr<client::Operand> ReadOperand(const std::string& argument) {
  if (argument.starts_with('@')) return HeldNamed(argument);
  return formats::ReadNpy(argument);
}

absl::StatusOr<Changes> ReadChanges(const Client& client, const Arguments& arguments) {
  const UpdateArguments& files = arguments.update;
  TG_ASSIGN_OR_RETURN(const v1::GraphInfo graph, LookUpGraph(client, arguments.graph));
  client::Update update = {.expected_version = files.expected_version, .id = files.id};
  std::vector<std::string> understood;
  const auto note = [&](std::string_view what, int64_t count, const std::vector<std::string>& how) {
    understood.push_back(absl::StrCat(what, ": ", count));
    for (const std::string& line : how) understood.push_back("  " + line);
  };

  if (!files.add_nodes.empty()) {
    TG_ASSIGN_OR_RETURN(update.add_nodes, ReadNewNodes(files.add_nodes, graph, arguments));
    const auto& [ids, item_ids] = update.add_nodes->nodes;
    note("nodes added", formats::CountOf(ids ? *ids : *item_ids), {});
  }
  if (!files.remove_edges.empty()) {
    TG_ASSIGN_OR_RETURN(auto edges, ReadEdges(files.remove_edges, graph, arguments));
    note("edges removed", formats::CountOf(edges.sources), edges.understood);
    update.remove_edges = std::move(edges);
  }
  if (!files.add_edges.empty()) {
    TG_ASSIGN_OR_RETURN(auto edges, ReadEdges(files.add_edges, graph, arguments));
    note("edges added", formats::CountOf(edges.sources), edges.understood);
    update.add_edges = std::move(edges);
  }
  if ((update.add_edges || update.remove_edges) && graph.symmetric() && !graph.bipartite() &&
      !arguments.reading.edges.undirected) {
    understood.emplace_back("the graph was symmetric; --undirected applies each edge both ways");
  }
  if (const std::string& path = files.set_features; !path.empty()) {
    TG_ASSIGN_OR_RETURN(NodeTable table, formats::ReadFeatures(path, arguments.reading.features));
    note("nodes with new features", table.values.shape[0], table.understood);
    TG_ASSIGN_OR_RETURN(update.set_features,
                        NewFeatures(client, graph, arguments, std::move(table)));
  }
  return Changes{std::move(update), std::move(understood)};
}

absl::StatusOr<client::Forward> ReadForward(const Client& client, const Arguments& arguments) {
  const ForwardArguments& options = arguments.forward;
  client::Forward forward = {.model = arguments.model,
                             .graph = arguments.graph,
                             .precision = Spelled<v1::DataType>(options.precision),
                             .bypass_cache = options.no_cache,
                             .route = Spelled<v1::Route>(options.route)};
  if ((options.features + options.extra_nodes + options.extra_edges).empty()) return forward;

  TG_ASSIGN_OR_RETURN(const v1::GraphInfo graph, LookUpGraph(client, arguments.graph));
  if (!options.features.empty()) {
    TG_ASSIGN_OR_RETURN(forward.features, ReadRequestFeatures(client, graph, arguments));
  }
  if (!options.extra_nodes.empty()) {
    TG_ASSIGN_OR_RETURN(forward.extra_nodes, ReadNewNodes(options.extra_nodes, graph, arguments));
  }
  if (!options.extra_edges.empty()) {
    TG_ASSIGN_OR_RETURN(forward.extra_edges, ReadEdges(options.extra_edges, graph, arguments));
  }
  return forward;
}

}  // namespace tilegraph::cli
