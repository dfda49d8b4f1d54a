#include "snapshot/repository.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/hash/hash.h"
#include "common/names.h"
#include "common/status.h"
#include "formats/arrays/file.h"
#include "formats/tables/text.h"
#include "snapshot/disk.h"

namespace tilegraph::snapshot {
namespace {

namespace fs = std::filesystem;

// What is being written or deleted. One that is a day old was left by a crash.
constexpr std::string_view kStaging = ".staging-";
constexpr std::chrono::hours kStagingLife{24};
// Outlives a version that was deleted to roll back, so that its number is not used again.
constexpr char kLastVersion[] = ".last-version";

fs::path FolderOf(const fs::path& repository, Kind kind) {
  return repository / absl::StrCat(NameOf(kind), "s");
}

bool IsHidden(const std::string& name) { return name.starts_with('.'); }

std::vector<int64_t> VersionsAmong(const std::set<std::string>& names) {
  std::vector<int64_t> versions;
  for (const std::string& name : names) {
    const std::optional<int64_t> version = formats::ParseInteger(name);
    // Eighteen digits leave room to count on.
    if (version && *version > 0 && name.size() <= 18) versions.push_back(*version);
  }
  std::ranges::sort(versions, std::greater());
  return versions;
}

absl::StatusOr<int64_t> NextVersion(const fs::path& folder) {
  TG_ASSIGN_OR_RETURN(std::set<std::string> names, NamesIn(folder));
  if (const auto last = formats::ReadFile(folder / kLastVersion); last.ok()) {
    names.emplace(last->view());
  }
  const std::vector<int64_t> versions = VersionsAmong(names);
  return versions.empty() ? 1 : versions.front() + 1;
}

template <typename Item>
absl::StatusOr<int64_t> PublishAs(const fs::path& repository, Kind kind, std::string_view name,
                                  const Item& item) {
  TG_RETURN_IF_ERROR(CheckSpelling(NameOf(kind), name));
  const fs::path folder = snapshot::FolderOf(repository, kind, name);
  const fs::path staging = folder / UniqueName(kStaging);
  TG_RETURN_IF_ERROR(MakeFolders(folder));
  TG_RETURN_IF_ERROR(Write(staging, item));
  std::error_code error;
  const absl::Cleanup undo = [&] { fs::remove_all(staging, error); };
  TG_ASSIGN_OR_RETURN(int64_t version, NextVersion(folder));
  for (;; ++version) {  // another publisher may take the number first
    fs::rename(staging, folder / absl::StrCat(version), error);
    if (error != std::errc::directory_not_empty && error != std::errc::file_exists) break;
  }
  TG_RETURN_IF_ERROR(StatusOf(error, folder / absl::StrCat(version)));
  // The version is out, whether or not this succeeds.
  const formats::Bytes number = formats::Bytes::Of(absl::StrCat(version));
  if (WriteSynced(staging, {&number, 1}).ok()) fs::rename(staging, folder / kLastVersion, error);
  TG_RETURN_IF_ERROR(SyncFolder(folder));
  return version;
}

}  // namespace

fs::path FolderOf(const fs::path& repository, Kind kind, std::string_view name) {
  return FolderOf(repository, kind) / name;
}

fs::path FolderOf(const fs::path& repository, Kind kind, std::string_view name, int64_t version) {
  return FolderOf(repository, kind, name) / absl::StrCat(version);
}

absl::StatusOr<int64_t> Publish(const fs::path& repository, std::string_view name,
                                const Graph& graph) {
  return PublishAs(repository, Kind::kGraph, name, graph);
}

absl::StatusOr<int64_t> Publish(const fs::path& repository, std::string_view name,
                                const Model& model) {
  if (!model.graph.empty()) TG_RETURN_IF_ERROR(CheckSpelling("graph", model.graph));
  return PublishAs(repository, Kind::kModel, name, model);
}

absl::Status Prune(const fs::path& repository, Kind kind, std::string_view name, int keep) {
  TG_RETURN_IF_ERROR(CheckSpelling(NameOf(kind), name));
  if (keep < 1) return Invalid("at least 1 version must be kept, not ", keep);
  const fs::path folder = FolderOf(repository, kind, name);
  TG_ASSIGN_OR_RETURN(const std::set<std::string> names, NamesIn(folder));
  const std::vector<int64_t> versions = VersionsAmong(names);
  std::error_code error;
  for (size_t i = keep; i < versions.size(); ++i) {
    const fs::path old = folder / absl::StrCat(versions[i]), hidden = folder / UniqueName(kStaging);
    fs::rename(old, hidden, error);  // so that no server meets half of it
    if (!error) fs::remove_all(hidden, error);
    if (error != std::errc::no_such_file_or_directory) TG_RETURN_IF_ERROR(StatusOf(error, old));
  }
  for (const std::string& entry : names) {
    if (!entry.starts_with(kStaging)) continue;
    const fs::file_time_type written = fs::last_write_time(folder / entry, error);
    if (!error && fs::file_time_type::clock::now() - written > kStagingLife) {
      fs::remove_all(folder / entry, error);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Listing> List(const fs::path& repository, Kind kind) {
  const fs::path folder = FolderOf(repository, kind);
  TG_ASSIGN_OR_RETURN(const std::set<std::string> names, NamesIn(folder));
  Listing listing;
  for (const std::string& name : names) {
    if (IsHidden(name)) continue;
    // A folder that cannot be read has no versions, which does not keep the others from serving.
    const auto entries = NamesIn(folder / name);
    if (!entries.ok()) {
      listing[name] = {};
    } else if (!std::ranges::all_of(*entries, IsHidden)) {
      listing[name] = VersionsAmong(*entries);
    }
  }
  return listing;
}

uint64_t Fingerprint(const fs::path& folder) {
  uint64_t sum = 0;
  std::error_code error;
  for (const std::string& name : NamesIn(folder).value_or(std::set<std::string>())) {
    sum += absl::HashOf(name, fs::file_size(folder / name, error),
                        fs::last_write_time(folder / name, error).time_since_epoch().count());
  }
  return sum;
}

}  // namespace tilegraph::snapshot
