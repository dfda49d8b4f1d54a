#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "snapshot/snapshot.h"

// A repository is a folder of snapshots that servers watch: graphs/NAME/VERSION and
// models/NAME/VERSION. Servers serve the highest version that is whole.

namespace tilegraph::snapshot {

// Adds the next version of `name` and returns its number, making the repository if need be. The
// version appears all at once or not at all. Several processes may publish at the same time.
absl::StatusOr<int64_t> Publish(const std::filesystem::path& repository, std::string_view name,
                                const Graph& graph);
absl::StatusOr<int64_t> Publish(const std::filesystem::path& repository, std::string_view name,
                                const Model& model);

// Deletes all but the `keep` highest versions of `name`. `keep` is at least 1.
absl::Status Prune(const std::filesystem::path& repository, Kind kind, std::string_view name,
                   int keep);

// The versions of each name, highest first, whole or not. Hidden entries are passed over, and so is
// a name that has no others. NOT_FOUND if nothing of this kind was ever published.
using Listing = std::map<std::string, std::vector<int64_t>>;
absl::StatusOr<Listing> List(const std::filesystem::path& repository, Kind kind);

// Differs once a file in the folder has been added, removed or written to. Reads none of them.
uint64_t Fingerprint(const std::filesystem::path& folder);

std::filesystem::path FolderOf(const std::filesystem::path& repository, Kind kind,
                               std::string_view name);
std::filesystem::path FolderOf(const std::filesystem::path& repository, Kind kind,
                               std::string_view name, int64_t version);

}  // namespace tilegraph::snapshot
