#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/format/dtype.h"
#include "server/engine/dense.h"
#include "server/engine/engine.h"
#include "server/engine/output_cache.h"
#include "server/store/graph_version.h"
#include "server/store/model_version.h"
#include "server/store/update.h"

namespace tilegraph::engine {

// How the outputs of chosen nodes are computed when none are cached.
enum class Route { kCheaper, kWholeGraph, kNeighborhood };

struct ForwardRequest {
  std::string model;
  std::string graph;  // empty for the one that the model is bound to
  Dense features;     // in place of the graph's own
  kernels::DType precision = kernels::DType::kFloat32;
  bool bypass_cache = false;
  Route route = Route::kCheaper;
  std::optional<store::Update> what_if;  // changes that this request alone sees
};

// The current version, which the trace then names.
absl::StatusOr<store::ModelHandle> FindModel(Engine& engine, Call& call, std::string_view name);

// Whether a request's features, if it has any, are of the model's width.
absl::Status CheckFeatures(const store::ModelVersion& model, const Dense& features);

// One version of a model on one version of a graph, checked to fit, and pinned. Cheap to copy.
class Forward {
 public:
  // Touches no device.
  static absl::StatusOr<Forward> Resolve(Engine& engine, Call& call, ForwardRequest request);

  const store::GraphVersion& version() const { return *version_; }
  const store::GraphHandle& handle() const { return version_; }
  const backend::Graph& graph() const { return *version_->graph; }
  backend::Device& device() const { return version_->device(); }
  const model::Summary& summary() const { return model_->model->summary(); }
  Route route() const { return route_; }
  int64_t RowBytes() const { return int64_t{summary().output_width} * kernels::SizeOf(precision_); }

  // Null if the request bypasses the cache or brings features or changes of its own.
  CachedOutput* cache() const { return cache_.get(); }

  // Equal for forwards that compute the same; empty if no other does.
  std::string Key() const;

  // INVALID_ARGUMENT for a model that pools.
  absl::Status CheckHasNodeRows() const;

  // What AllRows would take now: nothing once it is cached.
  absl::Duration WholeGraphTime() const;
  bool WholeGraphFits() const;

  // Both belong on a lane, and leave the result on the device.

  // The output for the whole graph, from the cache or else computed and cached.
  absl::StatusOr<Dense> AllRows(Call& call) const;
  // The rows of these nodes, computed from their neighbourhood. Undefined if that has more than
  // `max_entries` entries.
  absl::StatusOr<Dense> NeighborhoodRows(Call& call, std::span<const int32_t> nodes,
                                         int64_t max_entries) const;

 private:
  Forward() = default;

  absl::StatusOr<model::ForwardOptions> Place(Call& call) const;
  absl::StatusOr<Dense> ComputeAllRows(Call& call) const;

  store::GraphHandle version_;
  store::ModelHandle model_;
  Dense features_;
  kernels::DType precision_ = kernels::DType::kFloat32;
  Route route_ = Route::kCheaper;
  bool shared_ = true;  // brings nothing of its own
  std::shared_ptr<CachedOutput> cache_;
};

// Users list a bipartite graph's users and then its items, but nodes that updates add take the
// last rows. This is the row of each node in the users' order; empty where the two agree.
std::vector<int32_t> RowsInListedOrder(const store::Nodes& nodes);

}  // namespace tilegraph::engine
