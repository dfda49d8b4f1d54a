#include "server/store/store.h"

#include <filesystem>
#include <utility>

#include "common/status.h"
#include "server/backend/run_on.h"
#include "server/store/batch.h"
#include "server/store/data_folder.h"
#include "server/store/loader.h"
#include "server/store/repository_watcher.h"
#include "server/store/shelf.h"
#include "server/store/updater.h"

namespace tilegraph::store {
namespace {

namespace fs = std::filesystem;
using snapshot::Kind;

// Why a name cannot be served, under a code that no client takes for "absent" or "try again".
absl::Status Unservable(const absl::Status& cause) {
  return absl::IsDataLoss(cause) ? cause : absl::FailedPreconditionError(cause.message());
}

template <typename Version>
std::shared_ptr<Version> As(std::string_view name, int64_t version, std::shared_ptr<Version> made) {
  made->name = name;
  made->version = version;
  return made;
}

}  // namespace

struct Store::Parts {
  const StoreOptions options;
  const std::unique_ptr<DataFolder> folder;
  const Loader loader;
  Shelf<GraphVersion> graphs{Kind::kGraph, options.on_retire};
  Shelf<ModelVersion> models{Kind::kModel, options.on_retire};
  Updater updater{graphs, *folder, options.limits};
  std::unique_ptr<RepositoryWatcher> watcher;

  absl::Status Restore(const Catalog::Item& item) {
    const fs::path path = folder->SnapshotFolder(item.snapshot);
    if (item.kind == Kind::kModel) {
      TG_ASSIGN_OR_RETURN(const auto model, loader.ReadModel(path));
      models.Put(As(item.name, item.version, model), Origin::kRequest);
      return absl::OkStatus();
    }
    TG_ASSIGN_OR_RETURN(const auto graph, loader.ReadGraph(path, item.device));
    const auto turn = graphs.TakeTurn(item.name);
    return updater.Replay(*As(item.name, item.snapshot_version, graph), item);
  }

  template <typename Function>
  auto OnShelf(Kind kind, const Function& function) {
    return kind == Kind::kGraph ? function(graphs) : function(models);
  }

  template <typename Version, typename Read>
  absl::Status ServePublished(Shelf<Version>& shelf, std::string_view name, int64_t version,
                              const Read& read) {
    TG_RETURN_IF_ERROR(base::CheckName(NameOf(shelf.kind()), name, options.limits));
    const auto turn = shelf.TakeTurn(name);
    if (shelf.OriginOf(name) == Origin::kRequest) {
      return absl::FailedPreconditionError("one of this name was loaded by request; drop that one");
    }
    TG_ASSIGN_OR_RETURN(const auto made, read());
    shelf.Put(As(name, version, made), Origin::kRepository);
    return absl::OkStatus();
  }

  RepositoryWatcher::Server ForRepository() {
    const auto load = [this](Kind kind, std::string_view name, int64_t version,
                             const fs::path& path) {
      return kind == Kind::kGraph
                 ? ServePublished(graphs, name, version, [&] { return loader.ReadGraph(path); })
                 : ServePublished(models, name, version, [&] { return loader.ReadModel(path); });
    };
    const auto unload = [this](Kind kind, std::string_view name) {
      OnShelf(kind, [&](auto& shelf) {
        const auto turn = shelf.TakeTurn(name);
        shelf.Remove(name);
      });
    };
    return {load, unload};
  }

  template <typename Version>
  absl::Status CheckChangeable(const Shelf<Version>& shelf, std::string_view name) const {
    const Origin origin = shelf.OriginOf(name);
    if (origin == Origin::kNone) return base::CheckName(NameOf(shelf.kind()), name, options.limits);
    if (origin == Origin::kRequest) return absl::OkStatus();
    return absl::FailedPreconditionError(
        absl::StrCat("the ", NameOf(shelf.kind()), " ", base::Quoted(name),
                     " comes from the repository; publish a new version there to change it"));
  }

  // Makes a staged version the current one.
  template <typename Version>
  absl::StatusOr<std::shared_ptr<const Version>> Commit(Shelf<Version>& shelf,
                                                        std::shared_ptr<Version> next,
                                                        const DataFolder::Staged& staged,
                                                        std::string_view device = "") {
    const std::string& name = next->name;
    const auto turn = shelf.TakeTurn(name);
    TG_RETURN_IF_ERROR(CheckChangeable(shelf, name));
    TG_ASSIGN_OR_RETURN(next->version,
                        folder->catalog().Replace(shelf.kind(), name, *staged, device));
    if (shelf.kind() == Kind::kGraph) updater.Forget(name);
    shelf.Put(next, Origin::kRequest);
    shelf.SetProblem(name, absl::OkStatus());
    return next;
  }

  absl::StatusOr<GraphHandle> AddGraph(std::string_view name,
                                       const std::shared_ptr<GraphVersion>& graph,
                                       std::string_view asked_device = "") {
    graph->name = name;
    TG_ASSIGN_OR_RETURN(const DataFolder::Staged staged, StageGraph(*folder, *graph));
    return Commit(graphs, graph, staged, asked_device);
  }

  template <typename Version>
  absl::Status Drop(Shelf<Version>& shelf, std::string_view name) {
    {
      const auto turn = shelf.TakeTurn(name);
      TG_RETURN_IF_ERROR(CheckChangeable(shelf, name));
      if (shelf.OriginOf(name) == Origin::kNone) return shelf.Get(name).status();
      TG_RETURN_IF_ERROR(folder->catalog().Drop(shelf.kind(), name));
      if (shelf.kind() == Kind::kGraph) updater.Forget(name);
      shelf.Remove(name);
    }
    folder->Sweep();
    return absl::OkStatus();
  }

  template <typename Version>
  absl::StatusOr<std::shared_ptr<const Version>> Get(const Shelf<Version>& shelf,
                                                     std::string_view name) const {
    auto found = shelf.Get(name);
    if (!absl::IsNotFound(found.status()) || watcher == nullptr) return found;
    const absl::Status problem = watcher->ProblemOf(shelf.kind(), name);
    return problem.ok() ? found.status() : Unservable(problem);
  }
};

Store::Store(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Store::~Store() = default;

absl::StatusOr<std::unique_ptr<Store>> Store::Open(std::vector<backend::Device*> devices,
                                                   StoreOptions options) {
  if (std::error_code error;
      !options.repository.empty() && !fs::is_directory(options.repository, error)) {
    return Invalid("the repository ", options.repository, " is not a folder");
  }
  TG_ASSIGN_OR_RETURN(std::unique_ptr<DataFolder> folder, DataFolder::Open(options.data_dir));
  Loader loader(std::move(devices), options.limits);
  auto parts = std::make_unique<Parts>(std::move(options), std::move(folder), std::move(loader));
  if (!parts->options.repository.empty()) {
    parts->watcher = std::make_unique<RepositoryWatcher>(
        parts->options.repository, parts->options.repository_interval, parts->ForRepository());
  }
  return std::unique_ptr<Store>(new Store(std::move(parts)));
}

absl::Status Store::Restore() {
  parts_->folder->Sweep();
  TG_ASSIGN_OR_RETURN(const std::vector<Catalog::Item> items, parts_->folder->catalog().Items());
  for (const Catalog::Item& item : items) {
    const absl::Status outcome = parts_->Restore(item);
    if (outcome.ok()) continue;
    const std::string what = absl::StrCat("the stored ", NameOf(item.kind), " ",
                                          base::Quoted(item.name), " cannot be loaded");
    parts_->OnShelf(item.kind, [&](auto& shelf) {
      shelf.SetProblem(item.name, Unservable(Within(what, outcome)));
    });
  }
  if (parts_->watcher) parts_->watcher->Start();
  return absl::OkStatus();
}

absl::StatusOr<GraphHandle> Store::LoadGraph(std::string_view name, GraphSource source) {
  TG_RETURN_IF_ERROR(parts_->CheckChangeable(parts_->graphs, name));
  const std::string asked = source.device;
  TG_ASSIGN_OR_RETURN(const auto graph, parts_->loader.MakeGraph(std::move(source)));
  return parts_->AddGraph(name, graph, asked);
}

absl::StatusOr<GraphHandle> Store::AddGraph(std::string_view name, const CheckedGraph& graph,
                                            backend::Device& device) {
  TG_RETURN_IF_ERROR(parts_->CheckChangeable(parts_->graphs, name));
  TG_ASSIGN_OR_RETURN(const auto made, Loader::MakeGraph(graph, device));
  return parts_->AddGraph(name, made);
}

absl::StatusOr<GraphHandle> Store::UpdateGraph(std::string_view name, const Update& update,
                                               const UpdateOptions& options) {
  const auto turn = parts_->graphs.TakeTurn(name);
  TG_RETURN_IF_ERROR(parts_->CheckChangeable(parts_->graphs, name));
  return parts_->updater.Update(name, update, options);
}

absl::StatusOr<GraphHandle> Store::WhatIf(const GraphVersion& graph, const Update& update) const {
  return backend::RunOnHost([&]() -> absl::StatusOr<GraphHandle> {
    TG_ASSIGN_OR_RETURN(const Batch batch, Resolve(graph, update, parts_->options.limits));
    TG_ASSIGN_OR_RETURN(auto imagined, Apply(graph, {&batch, 1}));
    imagined->version = graph.version;
    return imagined;
  });
}

absl::StatusOr<ModelHandle> Store::LoadModel(std::string_view name, snapshot::Model files) {
  TG_RETURN_IF_ERROR(parts_->CheckChangeable(parts_->models, name));
  TG_ASSIGN_OR_RETURN(const auto model, parts_->loader.MakeModel(std::move(files)));
  model->name = name;
  const auto write = [&](const fs::path& path) { return snapshot::Write(path, model->files); };
  TG_ASSIGN_OR_RETURN(const DataFolder::Staged staged,
                      parts_->folder->Stage(Kind::kModel, name, write));
  return parts_->Commit(parts_->models, model, staged);
}

absl::Status Store::Compact(std::string_view name) { return parts_->updater.Compact(name); }
absl::Status Store::DropGraph(std::string_view name) { return parts_->Drop(parts_->graphs, name); }
absl::Status Store::DropModel(std::string_view name) { return parts_->Drop(parts_->models, name); }

absl::StatusOr<GraphHandle> Store::GetGraph(std::string_view name) const {
  return parts_->Get(parts_->graphs, name);
}

absl::StatusOr<ModelHandle> Store::GetModel(std::string_view name) const {
  return parts_->Get(parts_->models, name);
}

std::vector<GraphHandle> Store::ListGraphs() const { return parts_->graphs.List(); }
std::vector<ModelHandle> Store::ListModels() const { return parts_->models.List(); }
bool Store::durable() const { return parts_->folder->durable(); }

std::vector<std::string> Store::Problems() const {
  std::vector<std::string> problems;
  parts_->graphs.AppendProblems(problems);
  parts_->models.AppendProblems(problems);
  if (parts_->watcher) parts_->watcher->AppendProblems(problems);
  return problems;
}

}  // namespace tilegraph::store
