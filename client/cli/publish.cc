// Adds a version to a repository, from files or from a running server.

#include <nlohmann/json.hpp>
#include <utility>

#include "client/cli/commands.h"
#include "client/cli/messages.h"
#include "client/cli/text.h"
#include "client/client.h"
#include "common/status.h"
#include "snapshot/repository.h"

namespace tilegraph::cli {
namespace {

using client::Client;

template <typename Contents>
absl::Status Publish(const Arguments& arguments, snapshot::Kind kind, const std::string& name,
                     const Contents& contents, const std::vector<std::string>& understood = {}) {
  ShowActivity("writing to " + arguments.repository);
  TG_ASSIGN_OR_RETURN(const int64_t version,
                      snapshot::Publish(arguments.repository, name, contents));
  const std::string folder = snapshot::FolderOf(arguments.repository, kind, name, version);
  if (arguments.json) {
    PrintJson({{"name", name}, {"version", version}, {"folder", folder}});
  } else {
    Out() << Printable(name) << ": published version " << version << " in " << Printable(folder)
          << '\n';
    for (const std::string& line : understood) Out() << "  " << Printable(line) << '\n';
  }
  if (!arguments.keep_versions) return absl::OkStatus();
  return snapshot::Prune(arguments.repository, kind, name, *arguments.keep_versions);
}

absl::StatusOr<formats::Graph> GraphToPublish(const Client& client, const Arguments& arguments) {
  if (!arguments.file.empty()) {
    ShowActivity("reading " + arguments.file);
    return formats::ReadGraph(arguments.file, arguments.reading);
  }
  TG_ASSIGN_OR_RETURN(client::ExportedGraph exported, client.ExportGraph(arguments.graph));
  return std::move(exported.graph);
}

}  // namespace

absl::Status PublishGraph(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(formats::Graph graph, GraphToPublish(client, arguments));
  const std::vector<std::string> understood = graph.understood;
  return Publish(arguments, snapshot::Kind::kGraph, arguments.graph,
                 snapshot::Graph::From(std::move(graph)), understood);
}

absl::Status PublishModel(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(const client::Model model, arguments.file.empty()
                                                     ? client.ExportModel(arguments.model)
                                                     : client::ReadModel(arguments.file));
  return Publish(arguments, snapshot::Kind::kModel, arguments.model,
                 snapshot::Model{model.description, model.weights,
                                 arguments.graph.empty() ? model.graph : arguments.graph});
}

}  // namespace tilegraph::cli
