#pragma once

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/store/catalog.h"

namespace tilegraph::store {

// The folder that a server keeps its state in, locked for as long as this lives. Thread-safe.
//
//   format           its version
//   catalog.sqlite   see Catalog
//   snapshots/       one folder for each item of the catalog
//
// A snapshot is written whole before the catalog names it, and deleted only once the catalog has
// stopped naming it. So the catalog's commit is the one moment at which anything changes.
class DataFolder {
 public:
  // A snapshot that is safe from Sweep until this is destroyed, which sweeps.
  using Staged = std::shared_ptr<const std::string>;

  // An empty path keeps nothing on disk.
  static absl::StatusOr<std::unique_ptr<DataFolder>> Open(const std::filesystem::path& path);
  ~DataFolder();

  bool durable() const { return !path_.empty(); }
  Catalog& catalog() { return *catalog_; }
  std::filesystem::path SnapshotFolder(std::string_view snapshot) const;

  // Has `write` make a new snapshot, if the folder is durable, and gives its name for the catalog.
  absl::StatusOr<Staged> Stage(snapshot::Kind kind, std::string_view name,
                               absl::FunctionRef<absl::Status(const std::filesystem::path&)> write);

  // Deletes the snapshots that the catalog does not name.
  void Sweep();

 private:
  explicit DataFolder(std::filesystem::path path) : path_(std::move(path)) {}

  absl::Status Lock();
  absl::Status Create();

  const std::filesystem::path path_;
  int lock_ = -1;
  std::unique_ptr<Catalog> catalog_;
  absl::Mutex mutex_;
  std::set<std::string> staged_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tilegraph::store
