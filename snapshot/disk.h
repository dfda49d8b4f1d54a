#pragma once

#include <filesystem>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

#include "absl/status/statusor.h"
#include "formats/arrays/bytes.h"

// The steps that make a change to the file system survive a power cut. Errors name the path.

namespace tilegraph::snapshot {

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
