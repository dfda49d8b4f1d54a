#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/arrays/bytes.h"

// Folders of files with a manifest of their sizes and checksums, and the steps that make a change
// to the file system survive a power cut. Errors name the path.

namespace tilegraph::snapshot {

// By file name. To write, each file is in pieces, which spares joining them.
using FilesToWrite = std::map<std::string, std::vector<formats::Bytes>>;
using Files = std::map<std::string, formats::Bytes, std::less<>>;

// As Write and Read in snapshot.h.
absl::Status WriteFolder(const std::filesystem::path& folder, const FilesToWrite& files);
absl::StatusOr<Files> ReadFolder(const std::filesystem::path& folder);

// Writes and syncs the file, but not its name: see SyncFolder.
absl::Status WriteSynced(const std::filesystem::path& path, std::span<const formats::Bytes> pieces);
// Makes the names in the folder durable.
absl::Status SyncFolder(const std::filesystem::path& folder);
// Makes the folder and those above it that are missing, durably.
absl::Status MakeFolders(const std::filesystem::path& folder);

absl::StatusOr<std::set<std::string>> NamesIn(const std::filesystem::path& folder);

// OK, or the error with the path.
absl::Status StatusOf(const std::error_code& error, const std::filesystem::path& path);

// `prefix` and 16 random digits.
std::string UniqueName(std::string_view prefix);

}  // namespace tilegraph::snapshot
