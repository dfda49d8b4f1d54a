#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "absl/log/log.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "server/base/limits.h"
#include "snapshot/snapshot.h"

namespace tilegraph::store {

enum class Origin { kNone, kRequest, kRepository };

// The current version of each graph, or of each model. Thread-safe.
template <typename Version>
class Shelf {
 public:
  using Handle = std::shared_ptr<const Version>;

  Shelf(snapshot::Kind kind, std::function<void(uint64_t)> on_retire)
      : kind_(kind), on_retire_(std::move(on_retire)) {}

  snapshot::Kind kind() const { return kind_; }

  // Waits until no other thread has the name's turn, and has it until the result is destroyed.
  // Whatever changes a name does so in its turn. Reading needs none.
  [[nodiscard]] auto TakeTurn(std::string_view name) {
    const auto free = [&] { return !busy_.contains(name); };
    const absl::MutexLock lock(turns_mutex_, absl::Condition(&free));
    busy_.emplace(name);
    return absl::Cleanup([this, name] {
      const absl::MutexLock lock(turns_mutex_);
      busy_.erase(name);
    });
  }

  absl::StatusOr<Handle> Get(std::string_view name) const {
    const absl::ReaderMutexLock lock(mutex_);
    const auto found = places_.find(name);
    if (found == places_.end()) {
      return absl::NotFoundError(
          absl::StrCat("there is no ", NameOf(kind_), " ", base::Quoted(name)));
    }
    if (found->second.current == nullptr) return found->second.problem;
    return found->second.current;
  }

  Origin OriginOf(std::string_view name) const {
    const absl::ReaderMutexLock lock(mutex_);
    const auto found = places_.find(name);
    return found == places_.end() ? Origin::kNone : found->second.origin;
  }

  std::vector<Handle> List() const {
    const absl::ReaderMutexLock lock(mutex_);
    std::vector<Handle> handles;
    for (const auto& [name, place] : places_) {
      if (place.current != nullptr) handles.push_back(place.current);
    }
    return handles;
  }

  void AppendProblems(std::vector<std::string>& problems) const {
    const absl::ReaderMutexLock lock(mutex_);
    for (const auto& [name, place] : places_) {
      if (!place.problem.ok()) problems.emplace_back(place.problem.message());
    }
  }

  void Put(const Handle& next, Origin origin) {
    absl::ReleasableMutexLock lock(mutex_);
    Place& place = places_[next->name];
    place.origin = origin;
    const Handle old = std::exchange(place.current, next);
    lock.Release();
    if (old && old->serial != next->serial && on_retire_) on_retire_(old->serial);
  }

  void Remove(std::string_view name) {
    absl::ReleasableMutexLock lock(mutex_);
    const auto removed = places_.extract(std::string(name));
    lock.Release();
    if (removed && removed.mapped().current && on_retire_) {
      on_retire_(removed.mapped().current->serial);
    }
  }

  // What is wrong with a stored name, which Get answers while the name has no version. OK clears
  // it.
  void SetProblem(std::string_view name, const absl::Status& problem) {
    absl::ReleasableMutexLock lock(mutex_);
    const absl::Status old = std::exchange(places_[std::string(name)].problem, problem);
    lock.Release();
    LOG_IF(ERROR, !problem.ok() && problem != old) << problem.message();
  }

 private:
  struct Place {
    Handle current;
    Origin origin = Origin::kRequest;
    absl::Status problem;
  };

  const snapshot::Kind kind_;
  const std::function<void(uint64_t)> on_retire_;
  mutable absl::Mutex mutex_;
  std::map<std::string, Place, std::less<>> places_ ABSL_GUARDED_BY(mutex_);
  absl::Mutex turns_mutex_;
  absl::flat_hash_set<std::string> busy_;  // used under turns_mutex_
};

}  // namespace tilegraph::store
