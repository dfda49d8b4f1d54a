#include "client/cli/inputs.h"

#include <numeric>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/messages.h"
#include "common/status.h"
#include "formats/arrays/file.h"
#include "formats/arrays/npy.h"
#include "formats/node_table.h"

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
    if (int64_t id = 0; absl::SimpleAtoi(text, &id) && absl::StrCat(id) == text) {
      integers.push_back(id);
    }
  }
  if (integers.size() == texts.size()) return integers;
  return texts;
}

absl::StatusOr<NodeIds> ParseIdFile(const formats::Bytes& file) {
  if (!formats::IsNpy(file.view())) {
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    return SplitIds(absl::StripPrefix(file.view(), kByteOrderMark), '\n');
  }
  TG_ASSIGN_OR_RETURN(const Array array, formats::ParseNpy(file));
  if (array.shape.size() != 1) {
    return Invalid("node ids have one dimension, not ", formats::ShapeText(array.shape));
  }
  TG_ASSIGN_OR_RETURN(std::vector<int64_t> values, formats::ToVector<int64_t>(array));
  if (array.dtype != formats::DType::kBool) return values;
  std::vector<int64_t> chosen;
  for (int64_t row = 0; row < std::ssize(values); ++row) {
    if (values[row] != 0) chosen.push_back(row);
  }
  return chosen;
}

absl::StatusOr<NodeIds> ReadIdFile(const std::string& path) {
  TG_ASSIGN_OR_RETURN(const formats::Bytes file, formats::ReadFile(path));
  absl::StatusOr<NodeIds> ids = ParseIdFile(file);
  TG_RETURN_IF_ERROR(Within(path, ids.status()));
  return ids;
}

NodeIds RowNumbers(int64_t first, int64_t count) {
  std::vector<int64_t> rows(count);
  std::iota(rows.begin(), rows.end(), first);
  return rows;
}

// The table with a row for every node of the graph (or every item), in order and with its id.
absl::StatusOr<NodeTable> ForEveryNode(const Client& client, const std::string& graph,
                                       const std::string& path, const NodeTable& table,
                                       bool items = false) {
  TG_ASSIGN_OR_RETURN(client::ExportedGraph exported, client.ExportGraph(graph, {.nodes = true}));
  const int64_t count = items ? exported.info.cols() : exported.info.rows();
  std::optional<NodeIds>& names = items ? exported.graph.item_names : exported.graph.names;
  absl::StatusOr<Array> values = formats::InNodeOrder(table, count, names);
  TG_RETURN_IF_ERROR(Within(path, values.status()));
  return NodeTable{names ? *std::move(names) : RowNumbers(0, count), *std::move(values)};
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
    TG_ASSIGN_OR_RETURN(NodeIds ids, ReadIdFile(path));
    return OnSide(items, std::move(ids), std::nullopt);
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

absl::StatusOr<client::Operand> ReadRequestFeatures(const Client& client,
                                                    const v1::GraphInfo& graph,
                                                    const Arguments& arguments) {
  const std::string& path = arguments.forward.features;
  if (path.starts_with('@')) return HeldNamed(path);
  TG_ASSIGN_OR_RETURN(NodeTable table, formats::ReadFeatures(path, arguments.reading.features));
  if (graph.bipartite() && table.ids) {
    return Invalid(path, ": an id does not say whether it is a user's or an item's; give the rows ",
                   "of the users and then of the items, with --id-column none");
  }
  if (!graph.bipartite() && (table.ids || graph.id_kind() != v1::ID_KIND_ROW_NUMBERS)) {
    TG_ASSIGN_OR_RETURN(table, ForEveryNode(client, arguments.graph, path, table));
  }
  return table.values;
}

}  // namespace

client::Held HeldNamed(std::string_view argument) {
  return {.name = std::string(absl::StripPrefix(argument, "@"))};
}

absl::StatusOr<client::Operand> ReadOperand(const std::string& argument) {
  if (argument.starts_with('@')) return HeldNamed(argument);
  return formats::ReadNpy(argument);
}

absl::StatusOr<client::Nodes> ReadNodes(const NodeArguments& arguments) {
  client::Nodes nodes;
  if (!arguments.list.empty()) nodes.ids = SplitIds(arguments.list, ',');
  if (!arguments.items.empty()) nodes.item_ids = SplitIds(arguments.items, ',');
  if (!arguments.file.empty()) {
    TG_ASSIGN_OR_RETURN(nodes.ids, ReadIdFile(arguments.file));
  }
  return nodes;
}

absl::StatusOr<v1::GraphInfo> LookUpGraph(const Client& client, const std::string& name) {
  TG_ASSIGN_OR_RETURN(client::ExportedGraph exported, client.ExportGraph(name, {}));
  return std::move(exported.info);
}

absl::StatusOr<client::Update> ReadUpdate(const Client& client, const Arguments& arguments) {
  const UpdateArguments& files = arguments.update;
  TG_ASSIGN_OR_RETURN(const v1::GraphInfo graph, LookUpGraph(client, arguments.graph));
  client::Update update = {.expected_version = files.expected_version, .id = files.id};
  if (!files.add_nodes.empty()) {
    TG_ASSIGN_OR_RETURN(update.add_nodes, ReadNewNodes(files.add_nodes, graph, arguments));
  }
  if (!files.remove_edges.empty()) {
    TG_ASSIGN_OR_RETURN(update.remove_edges, ReadEdges(files.remove_edges, graph, arguments));
  }
  if (!files.add_edges.empty()) {
    TG_ASSIGN_OR_RETURN(update.add_edges, ReadEdges(files.add_edges, graph, arguments));
  }
  if (const std::string& path = files.set_features; !path.empty()) {
    TG_ASSIGN_OR_RETURN(NodeTable table, formats::ReadFeatures(path, arguments.reading.features));
    if (!table.ids) {
      TG_ASSIGN_OR_RETURN(table, ForEveryNode(client, arguments.graph, path, table, files.items));
    }
    update.set_features = OnSide(files.items, *std::move(table.ids), table.values);
  }
  return update;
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

absl::StatusOr<Targets> ReadTargets(const Client& client, const Arguments& arguments) {
  const std::string& path = arguments.file;
  TG_ASSIGN_OR_RETURN(NodeTable table, formats::ReadTargets(path, arguments.reading.features));
  TG_ASSIGN_OR_RETURN(client::Nodes chosen, ReadNodes(arguments.nodes));
  if (!table.ids) {
    // The rows belong to every node of the graph, or else to those chosen.
    TG_ASSIGN_OR_RETURN(const v1::GraphInfo graph, LookUpGraph(client, arguments.graph));
    const int64_t rows = table.values.shape[0];
    if (chosen.ids && rows == formats::CountOf(*chosen.ids) && rows != graph.rows()) {
      return Targets{std::move(chosen), table.values};
    }
    if (!chosen.ids && graph.id_kind() == v1::ID_KIND_ROW_NUMBERS) return Targets{{}, table.values};
    TG_ASSIGN_OR_RETURN(table, ForEveryNode(client, arguments.graph, path, table));
  }
  if (!chosen.ids) return Targets{{std::move(table.ids)}, table.values};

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
  return Targets{std::move(chosen), formats::TakeRows(table.values, rows)};
}

}  // namespace tilegraph::cli
