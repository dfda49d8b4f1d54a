#include <nlohmann/json.hpp>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "common/byte_size.h"
#include "common/status.h"

namespace tilegraph::cli {
namespace {

using client::Client;

// Two pictures, with cells two characters wide, fit side by side in 100 columns.
constexpr int kPictureSize = 23;

void PrintChange(const Arguments& arguments, const v1::GraphInfo& graph,
                 const std::vector<std::string>& understood) {
  if (arguments.json) {
    Json json = ToJson(graph);
    json["understood"] = understood;
    PrintJson(json);
    return;
  }
  Out() << GraphLine(graph) << '\n';
  for (const std::string& line : understood) Out() << "  " << Printable(line) << '\n';
}

std::string Direction(const v1::GraphInfo& graph) {
  if (graph.bipartite()) return "users × items";
  if (graph.symmetric()) return "symmetric";
  if (graph.oriented()) return "directed";
  return "as written; for a model, load it with --rows sources or --rows targets";
}

std::string FeaturesText(const v1::GraphInfo& graph) {
  if (graph.feature_width() == 0) return "none";
  return absl::StrCat(graph.feature_width(), " × ", Spelling(graph.feature_type()));
}

std::string TilesText(const v1::GraphInfo& graph) {
  if (graph.tiled_entries() == 0) return "none";
  return absl::StrFormat("%.1f%% of the entries, at a density of %.1f%%",
                         100.0 * graph.tiled_entries() / std::max<int64_t>(1, graph.entries()),
                         100 * graph.tile_density());
}

Table Facts(const client::GraphDescription& description) {
  const v1::GraphInfo& graph = description.info;
  const v1::Degrees& degrees = description.degrees;
  std::string ids = Spelling(graph.id_kind());
  if (graph.bipartite()) absl::StrAppend(&ids, "; of items, ", Spelling(graph.item_id_kind()));
  const bool weighted = graph.value_type() != v1::DATA_TYPE_UNSPECIFIED;

  Table table = {
      {"direction", Direction(graph)},
      {"weights", weighted ? Spelling(graph.value_type()) : "none"},
      {"ids", ids},
      {"features", FeaturesText(graph)},
      {"degrees", absl::StrFormat("min %d, median %d, mean %.1f, p99 %d, max %d; %d empty rows",
                                  degrees.min(), degrees.median(), degrees.mean(), degrees.p99(),
                                  degrees.max(), degrees.empty_rows())},
      {"memory", absl::StrCat(ByteSize(graph.resident_bytes()), " on the device, ",
                              ByteSize(graph.host_bytes()), " on the host")},
      {"pending", absl::StrCat(graph.pending_edges(), " changed edges")},
      {"reordered", graph.reordered() ? "yes" : "no"},
      {"tiles", TilesText(graph)}};

  absl::btree_map<std::pair<std::string, std::string>, std::vector<int>> widths;
  for (const v1::KernelChoice& choice : description.kernels) {
    widths[{Spelling(choice.type()), choice.kernel()}].push_back(choice.width());
  }
  const char* heading = "kernels";
  for (const auto& [choice, list] : widths) {
    table.push_back(
        {std::exchange(heading, ""), absl::StrCat(choice.second, " for ", choice.first,
                                                  " at width ", absl::StrJoin(list, ", "))});
  }
  return table;
}

void PrintPictures(const client::GraphDescription& graph) {
  Table table = {{"as loaded"}};
  for (const std::string& line : Shade(*graph.picture)) table.push_back({"│" + line + "│"});
  if (graph.reordered_picture) {
    table[0].emplace_back("reordered");
    auto row = table.begin();
    for (const std::string& line : Shade(*graph.reordered_picture)) {
      (++row)->push_back("│" + line + "│");
    }
  }
  Out() << '\n';
  PrintTable(table);
}

Json PictureJson(const formats::Array& picture) {
  Json rows = Json::array();
  for (int64_t row = 0; row < picture.shape[0]; ++row) {
    const auto cells =
        picture.elements<int64_t>().subspan(row * picture.shape[1], picture.shape[1]);
    rows.push_back(std::vector(cells.begin(), cells.end()));
  }
  return rows;
}

}  // namespace

absl::Status GraphLoad(const Client& client, const Arguments& arguments) {
  // Nobody should wait for a large file only to hear that there is no server.
  TG_RETURN_IF_ERROR(client.GetStatus().status());
  ShowActivity("reading " + arguments.file);
  TG_ASSIGN_OR_RETURN(formats::Graph graph, formats::ReadGraph(arguments.file, arguments.reading));
  const std::vector<std::string> understood = graph.understood;
  TG_ASSIGN_OR_RETURN(const v1::GraphInfo loaded,
                      client.LoadGraph(arguments.new_name, std::move(graph), arguments.device));
  PrintChange(arguments, loaded, understood);
  return absl::OkStatus();
}

absl::Status GraphUpdate(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(const Changes changes, ReadChanges(client, arguments));
  TG_ASSIGN_OR_RETURN(const v1::GraphInfo updated,
                      client.UpdateGraph(arguments.graph, changes.update));
  PrintChange(arguments, updated, changes.understood);
  return absl::OkStatus();
}

absl::Status GraphInfo(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(const client::GraphDescription graph,
                      client.DescribeGraph(arguments.graph, arguments.draw ? kPictureSize : 0));
  if (arguments.json) {
    Json json = ToJson(graph.info);
    json["degrees"] = ToJson(graph.degrees);
    json["kernels"] = Json::array();
    for (const v1::KernelChoice& choice : graph.kernels) json["kernels"] += ToJson(choice);
    if (graph.picture) json["picture"] = PictureJson(*graph.picture);
    if (graph.reordered_picture) json["reordered_picture"] = PictureJson(*graph.reordered_picture);
    PrintJson(json);
    return absl::OkStatus();
  }
  Out() << GraphLine(graph.info) << '\n';
  PrintTable(Facts(graph));
  if (graph.picture) PrintPictures(graph);
  return absl::OkStatus();
}

absl::Status GraphList(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(const v1::ListGraphsResponse list, client.ListGraphs());
  if (arguments.json) {
    PrintJson(ToJson(list));
    return absl::OkStatus();
  }
  Table table = {{"name", "version", "rows", "cols", "entries", "features", "device", "memory"}};
  for (const v1::GraphInfo& graph : list.graphs()) {
    table.push_back({graph.name(), absl::StrCat(graph.version()), absl::StrCat(graph.rows()),
                     absl::StrCat(graph.cols()), absl::StrCat(graph.entries()), FeaturesText(graph),
                     graph.device(), ByteSize(graph.resident_bytes())});
  }
  PrintTable(table);
  return absl::OkStatus();
}

absl::Status GraphDrop(const Client& client, const Arguments& arguments) {
  TG_RETURN_IF_ERROR(client.DropGraph(arguments.graph));
  PrintDropped(arguments, arguments.graph);
  return absl::OkStatus();
}

absl::Status GraphSave(const Client& client, const Arguments& arguments) {
  const client::GraphParts parts = {
      .matrix = true, .nodes = true, .features = absl::EndsWithIgnoreCase(arguments.file, ".npz")};
  TG_ASSIGN_OR_RETURN(const client::ExportedGraph exported,
                      client.ExportGraph(arguments.graph, parts));
  ShowActivity("writing " + arguments.file);
  TG_RETURN_IF_ERROR(formats::WriteGraph(arguments.file, exported.graph));
  PrintChange(arguments, exported.info, {"saved to " + arguments.file});
  return absl::OkStatus();
}

}  // namespace tilegraph::cli
