#include "server/store/loader.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "common/status.h"
#include "server/backend/run_on.h"
#include "server/store/residency.h"

namespace tilegraph::store {

backend::Device* Loader::Named(std::string_view name) const {
  const auto found = std::ranges::find(devices_, name, &backend::Device::name);
  return found == devices_.end() ? nullptr : *found;
}

backend::Device& Loader::Emptiest() const {
  const auto room = [](backend::Device* device) { return device->memory().available(); };
  return *std::ranges::max(devices_, {}, room);
}

template <typename Source>
Loader::NewGraph Loader::CheckAndPlace(Source source, backend::Device* asked) const {
  backend::Device& device = asked != nullptr ? *asked : Emptiest();
  const auto check = [&] { return Check(std::move(source), limits_, device.memory()); };
  TG_ASSIGN_OR_RETURN(const CheckedGraph checked, backend::RunOnHost(check));
  return MakeGraph(checked, device);
}

Loader::NewGraph Loader::MakeGraph(GraphSource source) const {
  backend::Device* const asked = Named(source.device);
  if (asked == nullptr && !source.device.empty()) {
    const auto add_name = [](std::string* out, const auto* device) { *out += device->name(); };
    return Invalid("there is no device ", base::Quoted(source.device), "; this server has ",
                   absl::StrJoin(devices_, ", ", add_name));
  }
  return CheckAndPlace(std::move(source), asked);
}

Loader::NewGraph Loader::MakeGraph(const CheckedGraph& graph, backend::Device& device) {
  return backend::RunOn(device, [&] { return Place(graph, device); });
}

Loader::NewGraph Loader::ReadGraph(const std::filesystem::path& folder,
                                   std::string_view device) const {
  TG_ASSIGN_OR_RETURN(snapshot::Graph stored, snapshot::ReadGraph(folder));
  return CheckAndPlace(std::move(stored), Named(device));
}

Loader::NewModel Loader::MakeModel(snapshot::Model files) const {
  TG_ASSIGN_OR_RETURN(auto model, ModelVersion::Create(std::move(files), limits_));
  // With several devices, the first request tells where the weights are needed.
  if (devices_.size() == 1) TG_RETURN_IF_ERROR(model->ReserveOn(*devices_.front()));
  return model;
}

Loader::NewModel Loader::ReadModel(const std::filesystem::path& folder) const {
  TG_ASSIGN_OR_RETURN(snapshot::Model files, snapshot::ReadModel(folder));
  return MakeModel(std::move(files));
}

}  // namespace tilegraph::store
