#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "formats/arrays/bytes.h"
#include "server/store/database.h"
#include "snapshot/snapshot.h"

namespace tilegraph::store {

// Which snapshot each name stands for, and the updates made since, in one SQLite file. Each change
// is one transaction, and is on the disk when it returns. Thread-safe.
class Catalog {
 public:
  struct Item {
    snapshot::Kind kind = snapshot::Kind::kGraph;
    std::string name;
    int64_t version = 0;
    std::string snapshot;          // the name of its folder
    int64_t snapshot_version = 0;  // the log holds the versions after this one
    std::string device;            // if the load asked for one
  };

  // Of the last so many versions of a graph, the update ids are remembered.
  static constexpr int64_t kRememberedUpdates = 100'000;

  // An empty path gives a catalog in memory, which keeps versions and update ids but no log.
  static absl::StatusOr<std::unique_ptr<Catalog>> Open(const std::string& path, bool create);

  // UNAVAILABLE while a change that failed may yet come back after a crash.
  absl::StatusOr<std::vector<Item>> Items();
  // The item's updates in order. DATA_LOSS if one is damaged or missing.
  absl::StatusOr<std::vector<formats::Bytes>> Log(const Item& item);
  // The fingerprint that an update with this id was appended with.
  absl::StatusOr<std::optional<uint32_t>> FindUpdate(std::string_view graph, std::string_view id);

  // Returns the new version, which is higher than any that the name has had.
  absl::StatusOr<int64_t> Replace(snapshot::Kind kind, std::string_view name,
                                  std::string_view snapshot, std::string_view device);
  absl::Status Append(std::string_view graph, int64_t version, std::string_view batch,
                      std::string_view id, uint32_t fingerprint);
  // The snapshot takes the place of the earlier one and of the updates up to `version`.
  absl::Status Rebase(std::string_view graph, std::string_view snapshot, int64_t version);
  absl::Status Drop(snapshot::Kind kind, std::string_view name);

 private:
  Catalog(std::string path, std::unique_ptr<Database> database)
      : path_(std::move(path)), database_(std::move(database)) {}

  absl::Status Change(absl::FunctionRef<absl::Status()> body);
  absl::Status Forget(snapshot::Kind kind, std::string_view name);

  const std::string path_;
  absl::Mutex mutex_;
  const std::unique_ptr<Database> database_;  // used under the mutex
  bool in_doubt_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace tilegraph::store
