// The server itself, its models and its held tensors.

#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "client/cli/commands.h"
#include "client/cli/inputs.h"
#include "client/cli/results.h"
#include "client/cli/text.h"
#include "common/byte_size.h"
#include "common/status.h"
#include "formats/arrays/npy.h"

namespace tilegraph::cli {
namespace {

using client::Client;

constexpr absl::Duration kWaitPoll = absl::Milliseconds(100);

Table Facts(const v1::ServerStatus& server) {
  const absl::Duration uptime =
      absl::Ceil(absl::Seconds(server.uptime_seconds()), absl::Seconds(1));
  Table table = {{"server", absl::StrCat("tilegraph ", server.version(), ", ",
                                         server.ready() ? "ready" : "not ready", ", up ", uptime)},
                 {"changes", server.read_only() ? "refused: it is read-only"
                             : server.durable() ? "kept on disk"
                                                : "kept in memory only"},
                 {"resident", absl::StrCat(server.graphs(), " graphs, ", server.models(),
                                           " models, ", server.held_tensors(), " held tensors (",
                                           ByteSize(server.held_bytes()), ")")}};
  for (const v1::DeviceInfo& device : server.devices()) {
    std::string text = device.model();
    if (!device.compute_capability().empty()) {
      absl::StrAppend(&text, " (compute capability ", device.compute_capability(), ")");
    }
    table.push_back({device.name(), absl::StrCat(text, ", ", device.kernel_family(), " kernels, ",
                                                 ByteSize(device.used_bytes()), " of ",
                                                 ByteSize(device.budget_bytes()), " in use")});
  }
  for (const std::string& problem : server.problems()) table.push_back({"problem", problem});
  return table;
}

void PrintModels(const Arguments& arguments, const google::protobuf::Message& reply,
                 const std::vector<v1::ModelInfo>& models) {
  if (arguments.json) return PrintJson(ToJson(reply));
  Table table = {{"name", "version", "graph", "inputs", "outputs", "parameters", "layers"}};
  for (const v1::ModelInfo& model : models) {
    table.push_back({model.name(), absl::StrCat(model.version()),
                     model.graph().empty() ? "-" : model.graph(), absl::StrCat(model.input_width()),
                     absl::StrCat(model.output_width(), model.pools() ? " per graph" : ""),
                     absl::StrCat(model.parameters()), absl::StrJoin(model.layers(), ", ")});
  }
  PrintTable(table);
}

}  // namespace

absl::Status Status(const Client& client, const Arguments& arguments) {
  const absl::Time deadline = absl::Now() + absl::Seconds(arguments.wait_seconds);
  absl::StatusOr<v1::ServerStatus> server = client.GetStatus();
  while ((server.ok() ? !server->ready() : absl::IsUnavailable(server.status())) &&
         absl::Now() < deadline) {
    ShowActivity("waiting for " + arguments.connection.servers);
    absl::SleepFor(kWaitPoll);
    server = client.GetStatus();
  }
  TG_RETURN_IF_ERROR(server.status());
  arguments.json ? PrintJson(ToJson(*server)) : PrintTable(Facts(*server));
  if (server->ready()) return absl::OkStatus();
  return absl::UnavailableError("the server is not ready: it is starting or stopping");
}

absl::Status ModelLoad(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(client::Model model, client::ReadModel(arguments.file));
  model.graph = arguments.graph;
  TG_ASSIGN_OR_RETURN(const v1::ModelInfo loaded, client.LoadModel(arguments.new_name, model));
  PrintModels(arguments, loaded, {loaded});
  return absl::OkStatus();
}

absl::Status ModelInfo(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(const v1::ModelInfo model, client.DescribeModel(arguments.model));
  PrintModels(arguments, model, {model});
  return absl::OkStatus();
}

absl::Status ModelList(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(const v1::ListModelsResponse list, client.ListModels());
  PrintModels(arguments, list, {list.models().begin(), list.models().end()});
  return absl::OkStatus();
}

absl::Status ModelDrop(const Client& client, const Arguments& arguments) {
  TG_RETURN_IF_ERROR(client.DropModel(arguments.model));
  PrintDropped(arguments, arguments.model);
  return absl::OkStatus();
}

absl::Status TensorPut(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(const formats::Array array, formats::ReadNpy(arguments.file));
  TG_ASSIGN_OR_RETURN(const client::Held held, client.Upload(array));
  return EmitRows(arguments, {.kept = held});
}

absl::Status TensorGet(const Client& client, const Arguments& arguments) {
  TG_ASSIGN_OR_RETURN(const formats::Array array, client.Download(HeldNamed(arguments.file)));
  return EmitRows(arguments, {.values = array});
}

absl::Status TensorDrop(const Client& client, const Arguments& arguments) {
  TG_RETURN_IF_ERROR(client.Drop(HeldNamed(arguments.file)));
  PrintDropped(arguments, arguments.file);
  return absl::OkStatus();
}

}  // namespace tilegraph::cli
