#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "snapshot/repository.h"

namespace tilegraph::store {

// Keeps a server at the highest version of each name in a repository that can be loaded. It polls,
// as network and bucket mounts send no notices.
class RepositoryWatcher {
 public:
  struct Server {
    // Serves the snapshot in `folder`. After an error, the version before still serves.
    std::function<absl::Status(snapshot::Kind, std::string_view name, int64_t version,
                               const std::filesystem::path& folder)>
        load;
    std::function<void(snapshot::Kind, std::string_view name)> unload;
  };

  RepositoryWatcher(std::filesystem::path repository, absl::Duration interval, Server server);
  ~RepositoryWatcher();

  // Loads what is there, and then goes on in the background.
  void Start();

  // Thread-safe. OK, or what is wrong with the highest version of a name.
  absl::Status ProblemOf(snapshot::Kind kind, std::string_view name) const;
  void AppendProblems(std::vector<std::string>& problems) const;

 private:
  // An empty name stands for all of the kind.
  using Key = std::pair<snapshot::Kind, std::string>;

  struct Attempt {
    int64_t version = 0;
    uint64_t fingerprint = 0;
    absl::Status outcome;
    absl::Time time;
  };
  struct Name {
    Attempt served;
    std::map<int64_t, Attempt> failed;  // by version
  };

  void Scan(snapshot::Kind kind);
  absl::Status Follow(const Key& key, const std::vector<int64_t>& versions);
  void Report(const Key& key, const absl::Status& problem);

  const std::filesystem::path repository_;
  const absl::Duration interval_;
  const Server server_;
  std::map<Key, Name> names_;  // used by one scan at a time
  mutable absl::Mutex mutex_;
  std::map<Key, absl::Status> problems_ ABSL_GUARDED_BY(mutex_);
  absl::Notification stopping_;
  std::thread thread_;
};

}  // namespace tilegraph::store
