#pragma once

#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/base/limits.h"
#include "server/store/batch.h"
#include "server/store/data_folder.h"
#include "server/store/graph_version.h"
#include "server/store/shelf.h"
#include "server/store/update.h"

namespace tilegraph::store {

// Writes a graph that has nothing pending as a snapshot of the folder.
absl::StatusOr<DataFolder::Staged> StageGraph(DataFolder& folder, const GraphVersion& graph);

// Logs and applies updates, and folds them into their graphs on a thread of its own.
class Updater {
 public:
  Updater(Shelf<GraphVersion>& shelf, DataFolder& folder, const base::Limits& limits);
  ~Updater();

  // The caller of these three has the name's turn.
  absl::StatusOr<GraphHandle> Update(std::string_view name, const store::Update& update,
                                     const UpdateOptions& options);
  // Shelves a graph that was read from the item's snapshot, with the item's log applied.
  absl::Status Replay(const GraphVersion& graph, const Catalog::Item& item);
  // The graph of this name was replaced or dropped.
  void Forget(std::string_view name);

  // Queries and updates go on meanwhile.
  absl::Status Compact(std::string_view name);

 private:
  // The updates since a graph's snapshot. Used in the graph's turn.
  struct Backlog {
    int64_t bytes = 0;
    std::optional<std::vector<Batch>> missed;  // by the compaction that is running
    std::future<void> freeing;                 // the version before a large update
  };

  std::shared_ptr<Backlog> BacklogOf(std::string_view name);
  bool IsCurrent(std::string_view name, const std::shared_ptr<Backlog>& backlog);
  void ScheduleIfDue(const GraphVersion& graph, const Backlog& backlog);
  absl::Status Compact(const GraphVersion& from, const std::shared_ptr<Backlog>& backlog,
                       int64_t folded_bytes);
  void Work();

  Shelf<GraphVersion>& shelf_;
  DataFolder& folder_;
  const base::Limits& limits_;

  absl::Mutex compacting_;
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, std::shared_ptr<Backlog>> backlogs_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::string> due_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace tilegraph::store
