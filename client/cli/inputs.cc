#include "client/cli/inputs.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/messages.h"
#include "common/status.h"
#include "formats/arrays/file.h"
#include "formats/arrays/npy.h"
#include "formats/arrays/within.h"
#include "formats/node_order.h"
#include "formats/node_table.h"
#include "formats/tables/text.h"

namespace tilegraph::cli {
namespace {

using client::Client;
using formats::Array;
using formats::NodeIds;
using formats::NodeTable;

// Integers if every id is spelled as one, and otherwise text.
NodeIds SplitIds(std::string_view list, char separator) {
  std::vector<std::string> texts;
  std::vector<int64_t> integers;
  for (const std::string_view piece : absl::StrSplit(list, separator, absl::SkipWhitespace())) {
    const std::string& text = texts.emplace_back(absl::StripAsciiWhitespace(piece));
    if (const std::optional<int64_t> id = formats::ParseInteger(text)) integers.push_back(*id);
  }
  if (integers.size() == texts.size()) return integers;
  return texts;
}

// A list of ids, or a mask with an entry for each node.
using Selection = std::variant<NodeIds, Array>;

absl::StatusOr<Selection> ParseSelection(const formats::Bytes& file) {
  if (!formats::IsNpy(file.view())) {
    TG_ASSIGN_OR_RETURN(const formats::Bytes text, formats::DecodeText(file));
    return SplitIds(text.view(), '\n');
  }
  TG_ASSIGN_OR_RETURN(Array array, formats::ParseNpy(file));
  if (array.shape.size() != 1) {
    return Invalid("node ids have one dimension, not ", formats::ShapeText(array.shape));
  }
  if (array.dtype == formats::DType::kBool) return array;
  TG_ASSIGN_OR_RETURN(NodeIds ids, formats::ToVector<int64_t>(array));
  return ids;
}

absl::StatusOr<Selection> ReadSelection(const std::string& path) {
  TG_ASSIGN_OR_RETURN(const formats::Bytes file, formats::ReadFile(path));
  return formats::Within(path, ParseSelection(file));
}

NodeIds RowNumbers(int64_t first, int64_t count) {
  std::vector<int64_t> rows(count);
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

// Whether a row's position tells its id, as it does after --first-id.
bool CountUp(const std::optional<NodeIds>& names) {
  if (!names) return true;
  const auto* ids = std::get_if<0>(&*names);
  const auto gap = [](int64_t id, int64_t next) { return next <= id || next - 1 != id; };
  return ids != nullptr && std::ranges::adjacent_find(*ids, gap) == ids->end();
}

// Lists the graph's nodes, and puts the table's rows in their order. In a bipartite graph the table
// may be for the users, for the --items, or for both.
absl::StatusOr<NodeValues> ForEveryNode(const Client& client, const Arguments& arguments,
                                        const std::string& path, const NodeTable& table) {
  TG_ASSIGN_OR_RETURN(auto exported, client.ExportGraph(arguments.graph, {.nodes = true}));
  auto& [info, graph] = exported;
  const bool items = arguments.update.items;
  graph.bipartite = info.bipartite() && !items && table.values.shape[0] != info.rows();
  graph.matrix.rows = items ? info.cols() : info.rows();
  graph.matrix.cols = info.cols();
  if (items) graph.names = graph.item_names;
  if (!graph.bipartite) graph.item_names.reset();

  const bool by_position = !table.ids && arguments.reading.features.id_column != formats::kNoColumn;
  if (by_position && !(CountUp(graph.names) && CountUp(graph.item_names))) {
    return Invalid(path, " has no ids, and the graph's are not row numbers; name the nodes in the ",
                   "file, or pass --id-column none if it follows the order of the graph's rows");
  }
  NodeValues all;
  TG_ASSIGN_OR_RETURN(all.values, formats::Within(path, formats::InNodeOrder(table, graph)));
  (items ? all.nodes.item_ids : all.nodes.ids) =
      graph.names ? *std::move(graph.names) : RowNumbers(0, graph.matrix.rows);
  if (graph.bipartite) {
    all.nodes.item_ids =
        graph.item_names ? *std::move(graph.item_names) : RowNumbers(0, info.cols());
  }
  return all;
}

absl::StatusOr<NodeIds> ReadChosenNodes(const Client& client, const Arguments& arguments) {
  const std::string& path = arguments.nodes.file;
  TG_ASSIGN_OR_RETURN(Selection selection, ReadSelection(path));
  if (NodeIds* ids = std::get_if<NodeIds>(&selection)) return std::move(*ids);

  const Array& mask = std::get<Array>(selection);
  TG_ASSIGN_OR_RETURN(const auto all, ForEveryNode(client, arguments, path, {.values = mask}));
  if (all.nodes.item_ids)
    return Invalid(path, ": a mask has an entry for each user, and no others");
  TG_ASSIGN_OR_RETURN(const std::vector<int64_t> chosen, formats::ToVector<int64_t>(mask));
  return std::visit(
      [&]<typename List>(const List& ids) -> NodeIds {
        List kept;
        for (size_t row = 0; row < ids.size(); ++row) {
          if (chosen[row] != 0) kept.push_back(ids[row]);
        }
        return kept;
      },
      *all.nodes.ids);
}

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
    TG_ASSIGN_OR_RETURN(Selection ids, ReadSelection(path));
    if (std::holds_alternative<Array>(ids)) return Invalid(path, " is a mask, not a list of ids");
    return OnSide(items, std::get<NodeIds>(std::move(ids)), std::nullopt);
  }
  TG_ASSIGN_OR_RETURN(NodeTable table, formats::ReadFeatures(path, arguments.reading.features));
  if (!table.ids) {
    if ((items ? graph.item_id_kind() : graph.id_kind()) != v1::ID_KIND_ROW_NUMBERS) {
      return Invalid(path, ": the graph's nodes have names, so new ones need an --id-column");
    }
    table.ids = RowNumbers(items ? graph.cols() : graph.rows(), table.values.shape[0]);
  }
  return OnSide(items, *std::move(table.ids), table.values);
}

absl::StatusOr<client::Edges> ReadEdges(const std::string& path, const v1::GraphInfo& graph,
                                        const Arguments& arguments) {
  return formats::ReadEdgeList(path, arguments.reading.edges, graph.bipartite());
}

bool HasRowNumbers(const v1::GraphInfo& graph) {
  return graph.id_kind() == v1::ID_KIND_ROW_NUMBERS &&
         (!graph.bipartite() || graph.item_id_kind() == v1::ID_KIND_ROW_NUMBERS);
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

absl::StatusOr<client::Nodes> ReadNodes(const Client& client, const Arguments& arguments) {
  const NodeArguments& given = arguments.nodes;
  client::Nodes nodes;
  if (!given.list.empty()) nodes.ids = SplitIds(given.list, ',');
  if (!given.items.empty()) nodes.item_ids = SplitIds(given.items, ',');
  if (!given.file.empty()) {
    TG_ASSIGN_OR_RETURN(nodes.ids, ReadChosenNodes(client, arguments));
  }
  return nodes;
}

absl::StatusOr<v1::GraphInfo> LookUpGraph(const Client& client, const std::string& name) {
  TG_ASSIGN_OR_RETURN(client::ExportedGraph exported, client.ExportGraph(name, {}));
  return std::move(exported.info);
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

absl::StatusOr<NodeValues> ReadTargets(const Client& client, const Arguments& arguments) {
  const std::string& path = arguments.file;
  TG_ASSIGN_OR_RETURN(NodeTable table, formats::ReadTargets(path, arguments.reading.features));
  TG_ASSIGN_OR_RETURN(client::Nodes chosen, ReadNodes(client, arguments));
  if (!table.ids) {
    // The rows belong to every node of the graph, or else to those chosen.
    TG_ASSIGN_OR_RETURN(const v1::GraphInfo graph, LookUpGraph(client, arguments.graph));
    const int64_t rows = table.values.shape[0];
    if (chosen.ids && rows == formats::CountOf(*chosen.ids) && rows != graph.rows()) {
      return NodeValues{std::move(chosen), table.values};
    }
    if (!chosen.ids && HasRowNumbers(graph) && !graph.bipartite() && rows == graph.rows()) {
      return NodeValues{{}, table.values};
    }
    TG_ASSIGN_OR_RETURN(auto all, ForEveryNode(client, arguments, path, table));
    if (!chosen.ids) return all;
    table = {std::move(all.nodes.ids), all.values};
  }
  if (!chosen.ids) return NodeValues{{std::move(table.ids)}, table.values};

  absl::flat_hash_map<std::string, int32_t> row_of;
  for (int32_t row = 0; row < formats::CountOf(*table.ids); ++row) {
    row_of.emplace(formats::IdText(*table.ids, row), row);
  }
  std::vector<int32_t> rows;
  for (int64_t i = 0; i < formats::CountOf(*chosen.ids); ++i) {
    const std::string id = formats::IdText(*chosen.ids, i);
    const auto found = row_of.find(id);
    if (found == row_of.end()) return Invalid(path, " has no target for the node ", id);
    rows.push_back(found->second);
  }
  return NodeValues{std::move(chosen), formats::TakeRows(table.values, rows)};
}

}  // namespace tilegraph::cli
