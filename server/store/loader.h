#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/backend/device.h"
#include "server/base/limits.h"
#include "server/store/checked_graph.h"
#include "server/store/graph_version.h"
#include "server/store/model_version.h"
#include "snapshot/snapshot.h"

namespace tilegraph::store {

// Checks graphs and models, chooses their device and puts them on it. The name and the version are
// left to the caller. Thread-safe; it enters Device::Run itself.
class Loader {
 public:
  using NewGraph = absl::StatusOr<std::shared_ptr<GraphVersion>>;
  using NewModel = absl::StatusOr<std::shared_ptr<ModelVersion>>;

  // The devices outlive it.
  Loader(std::vector<backend::Device*> devices, const base::Limits& limits)
      : devices_(std::move(devices)), limits_(limits) {}

  NewGraph MakeGraph(GraphSource source) const;
  static NewGraph MakeGraph(const CheckedGraph& graph, backend::Device& device);
  // From a snapshot. It goes to the device of this name, if the server still has one.
  NewGraph ReadGraph(const std::filesystem::path& folder, std::string_view device = "") const;

  NewModel MakeModel(snapshot::Model files) const;
  NewModel ReadModel(const std::filesystem::path& folder) const;

 private:
  backend::Device* Named(std::string_view name) const;  // or null
  backend::Device& Emptiest() const;
  template <typename Source>
  NewGraph CheckAndPlace(Source source, backend::Device* asked) const;

  std::vector<backend::Device*> devices_;
  base::Limits limits_;
};

}  // namespace tilegraph::store
