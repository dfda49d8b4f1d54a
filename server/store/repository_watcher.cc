#include "server/store/repository_watcher.h"

#include <algorithm>

#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "common/status.h"
#include "server/base/limits.h"

namespace tilegraph::store {
namespace {

using snapshot::Kind;

// A version that failed is tried again when its files change, and after so many scans if they do
// not: the cause may have been a lack of memory, or the network.
constexpr int kScansBetweenRetries = 30;

}  // namespace

RepositoryWatcher::RepositoryWatcher(std::filesystem::path repository, absl::Duration interval,
                                     Server server)
    : repository_(std::move(repository)), interval_(interval), server_(std::move(server)) {}

RepositoryWatcher::~RepositoryWatcher() {
  stopping_.Notify();
  if (thread_.joinable()) thread_.join();
}

void RepositoryWatcher::Start() {
  const auto scan = [this] {
    Scan(Kind::kGraph);
    Scan(Kind::kModel);
  };
  scan();
  thread_ = std::thread([this, scan] {
    while (!stopping_.WaitForNotificationWithTimeout(interval_)) scan();
  });
}

void RepositoryWatcher::Scan(Kind kind) {
  const absl::StatusOr<snapshot::Listing> listing = snapshot::List(repository_, kind);
  if (!listing.ok()) {  // as when a volume is gone for a moment, so nothing is unloaded
    const bool known =
        std::ranges::any_of(names_, [&](auto& one) { return one.first.first == kind; });
    if (known || !absl::IsNotFound(listing.status())) {
      Report({kind, ""}, Within("the repository cannot be read", listing.status()));
    }
    return;
  }
  Report({kind, ""}, absl::OkStatus());
  std::erase_if(names_, [&](const auto& known) {
    const auto& [key, state] = known;
    if (key.first != kind || listing->contains(key.second)) return false;
    if (state.served.version != 0) server_.unload(kind, key.second);
    Report(key, absl::OkStatus());
    return true;
  });
  for (const auto& [name, versions] : *listing) {
    if (stopping_.HasBeenNotified()) return;
    Report({kind, name},
           Within(absl::StrCat("the published ", NameOf(kind), " ", base::Quoted(name)),
                  Follow({kind, name}, versions)));
  }
}

absl::Status RepositoryWatcher::Follow(const Key& key, const std::vector<int64_t>& versions) {
  const auto& [kind, name] = key;
  Name& state = names_[key];
  if (versions.empty()) {
    return absl::FailedPreconditionError(
        "it has no numbered version; add one with `tilegraph publish`");
  }
  std::map<int64_t, Attempt> earlier = std::exchange(state.failed, {});
  absl::Status problem;
  for (const int64_t version : versions) {
    const std::filesystem::path folder = snapshot::FolderOf(repository_, kind, name, version);
    const uint64_t fingerprint = snapshot::Fingerprint(folder);
    if (version == state.served.version && fingerprint == state.served.fingerprint) break;
    Attempt attempt = earlier[version];
    if (attempt.version == 0 || attempt.fingerprint != fingerprint ||
        absl::Now() - attempt.time > kScansBetweenRetries * interval_) {
      attempt = {version, fingerprint, server_.load(kind, name, version, folder), absl::Now()};
    }
    if (attempt.outcome.ok()) {
      LOG(INFO) << "serving version " << version << " of the " << NameOf(kind) << " " << name;
      state.served = attempt;
      break;
    }
    state.failed[version] = attempt;
    problem.Update(Within(absl::StrCat("version ", version, " cannot be loaded"), attempt.outcome));
    if (version == state.served.version) break;  // what is in memory is sound
  }
  return problem;
}

void RepositoryWatcher::Report(const Key& key, const absl::Status& problem) {
  const absl::MutexLock lock(mutex_);
  if (problem.ok()) {
    problems_.erase(key);
  } else if (std::exchange(problems_[key], problem) != problem) {
    LOG(ERROR) << problem.message();
  }
}

absl::Status RepositoryWatcher::ProblemOf(Kind kind, std::string_view name) const {
  const absl::MutexLock lock(mutex_);
  const auto found = problems_.find({kind, std::string(name)});
  return found == problems_.end() ? absl::OkStatus() : found->second;
}

void RepositoryWatcher::AppendProblems(std::vector<std::string>& problems) const {
  const absl::MutexLock lock(mutex_);
  for (const auto& [key, problem] : problems_) problems.emplace_back(problem.message());
}

}  // namespace tilegraph::store
