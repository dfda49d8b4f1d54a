#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/backend/device.h"
#include "server/base/limits.h"
#include "server/store/graph_source.h"
#include "server/store/graph_version.h"
#include "server/store/model_version.h"
#include "server/store/update.h"
#include "snapshot/snapshot.h"

namespace tilegraph::store {

struct CheckedGraph;

struct StoreOptions {
  std::string data_dir;    // empty keeps nothing on disk
  std::string repository;  // empty for none
  absl::Duration repository_interval = absl::Seconds(1);
  base::Limits limits;
  // Called with the serial of each version that stops being the current one, so that caches can
  // let go of it. Called from any thread; it must not change the store.
  std::function<void(uint64_t serial)> on_retire;
};

// The resident graphs and models, by name. Thread-safe.
//
// A change returns once it is durable and visible, and one that fails leaves everything as it was.
// Changes block for as long as they take, and enter Device::Run themselves. Changes of one name
// take turns. Get, List and Problems never wait for a change, nor a change for a reader.
//
// The store checks names and the limits on nodes, entries, widths, updates and models. Names that
// come from the repository refuse changes with FAILED_PRECONDITION.
class Store {
 public:
  // Quick: locks and checks the data folder, and loads nothing. The devices outlive the store and
  // every handle.
  static absl::StatusOr<std::unique_ptr<Store>> Open(std::vector<backend::Device*> devices,
                                                     StoreOptions options);
  ~Store();

  // Loads what the data folder and the repository hold, and starts to watch the latter. Call it
  // once, before any change. An item that cannot be loaded is no error: it is among the Problems.
  absl::Status Restore();

  absl::StatusOr<GraphHandle> LoadGraph(std::string_view name, GraphSource source);
  // The same for a graph that the server has computed, and that is within the limits.
  absl::StatusOr<GraphHandle> AddGraph(std::string_view name, const CheckedGraph& graph,
                                       backend::Device& device);
  // For a batch that was applied before, returns the current version.
  absl::StatusOr<GraphHandle> UpdateGraph(std::string_view name, const Update& update,
                                          const UpdateOptions& options = {});
  // `graph` with the update applied, for the caller alone. It keeps the version number. Touches no
  // device and no disk.
  absl::StatusOr<GraphHandle> WhatIf(const GraphVersion& graph, const Update& update) const;
  // Folds the pending changes into the prepared matrix now, as the store does by itself in the
  // background once they are many. The version and the serial stay.
  absl::Status Compact(std::string_view name);
  absl::Status DropGraph(std::string_view name);
  // NOT_FOUND, or the reason why a stored or published graph of this name could not be loaded.
  absl::StatusOr<GraphHandle> GetGraph(std::string_view name) const;
  std::vector<GraphHandle> ListGraphs() const;  // by name

  // The store keeps the files' bytes, so they must own their storage.
  absl::StatusOr<ModelHandle> LoadModel(std::string_view name, snapshot::Model files);
  absl::Status DropModel(std::string_view name);
  absl::StatusOr<ModelHandle> GetModel(std::string_view name) const;
  std::vector<ModelHandle> ListModels() const;

  bool durable() const;

  // What an operator should look at, one line each: a damaged file, a broken published version.
  std::vector<std::string> Problems() const;

 private:
  struct Parts;
  explicit Store(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace tilegraph::store
