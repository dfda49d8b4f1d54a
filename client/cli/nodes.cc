#include "client/cli/nodes.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "common/status.h"
#include "formats/arrays/within.h"
#include "formats/node_list.h"
#include "formats/node_order.h"
#include "formats/tables/text.h"

namespace tilegraph::cli {
namespace {

using client::Client;
using formats::Array;
using formats::NodeIds;
using formats::NodeTable;

// Integers if every id is spelled as one, and otherwise text.
NodeIds SplitIds(std::string_view list) {
  std::vector<std::string> texts;
  std::vector<int64_t> integers;
  for (const std::string_view piece : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    const std::string& text = texts.emplace_back(absl::StripAsciiWhitespace(piece));
    if (const std::optional<int64_t> id = formats::ParseInteger(text)) integers.push_back(*id);
  }
  if (integers.size() == texts.size()) return integers;
  return texts;
}

// Whether a row's position tells its id, as it does after --first-id.
bool CountUp(const std::optional<NodeIds>& names) {
  if (!names) return true;
  const auto* ids = std::get_if<0>(&*names);
  const auto gap = [](int64_t id, int64_t next) { return next <= id || next - 1 != id; };
  return ids != nullptr && std::ranges::adjacent_find(*ids, gap) == ids->end();
}

NodeIds IdsOfRows(const std::optional<NodeIds>& names, int64_t rows) {
  return names ? *names : formats::ConsecutiveIds(0, rows);
}

absl::StatusOr<NodeIds> ReadNodesFile(const Client& client, const Arguments& arguments) {
  const std::string& path = arguments.nodes.file;
  TG_ASSIGN_OR_RETURN(auto list, formats::ReadNodeList(path, arguments.reading.features));
  if (NodeIds* ids = std::get_if<NodeIds>(&list)) return std::move(*ids);

  const Array& mask = std::get<Array>(list);
  TG_ASSIGN_OR_RETURN(const auto all, ForEveryNode(client, arguments, path, {.values = mask}));
  if (all.nodes.item_ids) {
    return Invalid(path, ": a mask has an entry for each user, and no others");
  }
  std::vector<int32_t> rows;
  for (int32_t row = 0; row < mask.size(); ++row) {
    if (mask.elements<int64_t>()[row] != 0) rows.push_back(row);
  }
  return formats::IdsAt(*all.nodes.ids, rows);
}

}  // namespace

absl::StatusOr<v1::GraphInfo> LookUpGraph(const Client& client, const std::string& name) {
  TG_ASSIGN_OR_RETURN(client::ExportedGraph exported, client.ExportGraph(name, {}));
  return std::move(exported.info);
}

bool HasRowNumbers(const v1::GraphInfo& graph) {
  return graph.id_kind() == v1::ID_KIND_ROW_NUMBERS &&
         (!graph.bipartite() || graph.item_id_kind() == v1::ID_KIND_ROW_NUMBERS);
}

absl::StatusOr<client::Nodes> ReadNodes(const Client& client, const Arguments& arguments) {
  const NodeArguments& given = arguments.nodes;
  client::Nodes nodes;
  if (!given.list.empty()) nodes.ids = SplitIds(given.list);
  if (!given.items.empty()) nodes.item_ids = SplitIds(given.items);
  if (!given.file.empty()) {
    TG_ASSIGN_OR_RETURN(nodes.ids, ReadNodesFile(client, arguments));
  }
  return nodes;
}

absl::StatusOr<NodeValues> ForEveryNode(const Client& client, const Arguments& arguments,
                                        const std::string& path, const NodeTable& table) {
  TG_ASSIGN_OR_RETURN(const auto exported, client.ExportGraph(arguments.graph, {.nodes = true}));
  const auto& [info, graph] = exported;
  const bool for_rows = !arguments.update.items;
  const bool for_items = !for_rows || (info.bipartite() && table.values.shape[0] != info.rows());
  NodeValues all;
  if (for_rows) all.nodes.ids = IdsOfRows(graph.names, info.rows());
  if (for_items) all.nodes.item_ids = IdsOfRows(graph.item_names, info.cols());

  const bool by_position = !table.ids && arguments.reading.features.id_column != formats::kNoColumn;
  if (by_position && !(CountUp(all.nodes.ids) && CountUp(all.nodes.item_ids))) {
    return Invalid(path, " has no ids, and the graph's are not row numbers; name the nodes in the ",
                   "file, or pass --id-column none if it follows the order of the graph's rows");
  }
  const absl::StatusOr<Array> ordered =
      !for_items  ? formats::InNodeOrder(table, info.rows(), graph.names)
      : !for_rows ? formats::InNodeOrder(table, info.cols(), graph.item_names)
                  : formats::InNodeOrder(table, graph);
  TG_ASSIGN_OR_RETURN(all.values, formats::Within(path, ordered));
  return all;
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
  TG_ASSIGN_OR_RETURN(Array values, formats::Within(path, formats::ValuesOf(table, *chosen.ids)));
  return NodeValues{std::move(chosen), std::move(values)};
}

}  // namespace tilegraph::cli
