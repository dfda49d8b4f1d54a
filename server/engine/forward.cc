#include "server/engine/forward.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "common/status.h"
#include "server/engine/cost.h"
#include "server/engine/operands.h"
#include "server/store/store.h"

namespace tilegraph::engine {
namespace {

std::shared_ptr<CachedOutput> CacheFor(Engine& engine, const store::GraphVersion& graph,
                                       const store::ModelVersion& model, kernels::DType type) {
  auto [output, added] = engine.cache().FindOrAdd({graph.serial, model.serial, type});
  if (added) {  // If either was retired since it was looked up, nothing else would remove this.
    const auto retire_unless = [&](const auto& current, uint64_t serial) {
      if (!current.ok() || (*current)->serial != serial) engine.cache().Retire(serial);
    };
    retire_unless(engine.store().GetGraph(graph.name), graph.serial);
    retire_unless(engine.store().GetModel(model.name), model.serial);
  }
  return std::move(output);
}

}  // namespace

absl::StatusOr<store::ModelHandle> FindModel(Engine& engine, Call& call, std::string_view name) {
  TG_RETURN_IF_ERROR(base::CheckName("model", name, engine.limits()));
  TG_ASSIGN_OR_RETURN(store::ModelHandle model, engine.store().GetModel(name));
  call.trace.model_version = model->version;
  return model;
}

absl::Status CheckFeatures(const store::ModelVersion& model, const Dense& features) {
  const int32_t width = model.model->summary().input_width;
  if (!features.defined()) return absl::OkStatus();
  if (width > 0 && features.tensor.dim() == 2 && features.tensor.size(1) == width)
    return absl::OkStatus();
  return Invalid("the model ", base::Quoted(model.name), " takes ", width,
                 " features per node, but the request's are ", features.Describe());
}

absl::StatusOr<Forward> Forward::Resolve(Engine& engine, Call& call, ForwardRequest request) {
  Forward forward;
  TG_ASSIGN_OR_RETURN(forward.model_, FindModel(engine, call, request.model));
  const std::string& graph = request.graph.empty() ? forward.model_->files.graph : request.graph;
  if (graph.empty()) {
    return Invalid("the model ", base::Quoted(request.model), " is bound to no graph: name one");
  }
  TG_ASSIGN_OR_RETURN(forward.version_, FindGraph(engine, call, graph));
  TG_RETURN_IF_ERROR(forward.version_->ForModels().status());
  if (request.what_if) {
    TG_ASSIGN_OR_RETURN(forward.version_,
                        engine.store().WhatIf(*forward.version_, *request.what_if));
  }
  TG_RETURN_IF_ERROR(CheckFeatures(*forward.model_, request.features));
  TG_RETURN_IF_ERROR(forward.model_->model->Check(
      forward.graph(), {.features = request.features.tensor, .type = request.precision}));

  if (!forward.summary().node_local) {
    if (request.route == Route::kNeighborhood) {
      return absl::FailedPreconditionError(
          absl::StrCat("every output of the model ", base::Quoted(request.model),
                       " depends on the whole graph, so no neighbourhood gives it"));
    }
    request.route = Route::kWholeGraph;
  }
  forward.shared_ = !request.what_if && !request.features.defined();
  forward.features_ = std::move(request.features);
  forward.precision_ = request.precision;
  forward.route_ = request.route;
  if (forward.shared_ && !request.bypass_cache && engine.options().cache_outputs) {
    forward.cache_ = CacheFor(engine, *forward.version_, *forward.model_, request.precision);
  }
  return forward;
}

std::string Forward::Key() const {
  if (!shared_) return {};
  return absl::StrCat(version_->serial, " ", model_->serial, " ", precision_, " ", route_,
                      cache_ ? "" : " afresh");
}

absl::Status Forward::CheckHasNodeRows() const {
  if (!summary().pooled) return absl::OkStatus();
  return Invalid("the model ", base::Quoted(model_->name),
                 " pools, so it has one output for a whole graph and none for a node");
}

absl::Duration Forward::WholeGraphTime() const {
  if (cache_ && cache_->on_device().defined()) return absl::ZeroDuration();
  absl::Duration time =
      ForwardTime(device(), summary(), graph().rows(), graph().entries()) + PrepareTime(graph());
  // What layers derive from the edges is derived again after a change.
  if (graph().pending().edges > 0) time += HostPassTime(graph().rows());
  return time + TransferTime(device(), features_.device == nullptr ? features_.bytes() : 0);
}

bool Forward::WholeGraphFits() const {
  return model_->model->WorkBytes(graph().rows(), graph().entries(), precision_) <=
         device().memory().available();
}

absl::StatusOr<Dense> Forward::AllRows(Call& call) const {
  if (!cache_) return ComputeAllRows(call);
  absl::MutexLock lock(cache_->filling);
  Dense rows = cache_->on_device();
  call.trace.cached = rows.defined();
  if (!rows.defined()) {
    TG_ASSIGN_OR_RETURN(rows, ComputeAllRows(call));
    cache_->SetOnDevice(rows);
  }
  return rows;
}

absl::StatusOr<Dense> Forward::ComputeAllRows(Call& call) const {
  const model::Model& model = *model_->model;
  TG_ASSIGN_OR_RETURN(const model::ForwardOptions options, Place(call));
  return Compute(call, device(), model.WorkBytes(graph().rows(), graph().entries(), precision_),
                 [&] { return model.Forward(graph(), options); });
}

absl::StatusOr<Dense> Forward::NeighborhoodRows(Call& call, std::span<const int32_t> nodes,
                                                int64_t max_entries) const {
  const model::Model& model = *model_->model;
  const absl::Time start = absl::Now();
  const auto around = model::Neighborhood::Expand(graph(), nodes, summary().hops, max_entries);
  call.trace.stages.compute += absl::Now() - start;
  if (!around) return Dense();
  TG_ASSIGN_OR_RETURN(const model::ForwardOptions options, Place(call));
  const int64_t bytes = model.WorkBytes(std::ssize(around->nodes()), around->entries(), precision_);
  return Compute(call, device(), bytes + std::ssize(nodes) * RowBytes(),
                 [&] { return model.Forward(graph(), *around, options); });
}

// Puts on the device what the model needs there.
absl::StatusOr<model::ForwardOptions> Forward::Place(Call& call) const {
  TG_RETURN_IF_ERROR(model_->ReserveOn(device()));
  Dense features = features_;
  if (const auto listed =
          features.defined() ? RowsInListedOrder(version_->nodes) : std::vector<int32_t>();
      !listed.empty()) {
    std::vector<int32_t> position(listed.size());
    for (int32_t i = 0; i < std::ssize(listed); ++i) position[listed[i]] = i;
    TG_ASSIGN_OR_RETURN(features, TakeRows(call, features, position));
  }
  TG_ASSIGN_OR_RETURN(at::Tensor placed, OnDevice(call, features, device()));
  return model::ForwardOptions{.features = std::move(placed), .type = precision_};
}

std::vector<int32_t> RowsInListedOrder(const store::Nodes& nodes) {
  if (!nodes.bipartite() || std::ranges::count(nodes.AddedSides(), store::Side::kNodes) == 0) {
    return {};
  }
  std::vector<int32_t> rows = nodes.AllRows(store::Side::kNodes);
  std::ranges::copy(nodes.AllRows(store::Side::kItems), std::back_inserter(rows));
  return rows;
}

}  // namespace tilegraph::engine
