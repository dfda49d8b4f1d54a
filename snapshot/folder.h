#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/arrays/bytes.h"

// Folders of files with a manifest of their sizes and checksums. Errors name the path.

namespace tilegraph::snapshot {

// By file name. To write, each file is in pieces, which spares joining them.
using FilesToWrite = std::map<std::string, std::vector<formats::Bytes>>;
using Files = std::map<std::string, formats::Bytes, std::less<>>;

// As Write and Read in snapshot.h.
absl::Status WriteFolder(const std::filesystem::path& folder, const FilesToWrite& files);
absl::StatusOr<Files> ReadFolder(const std::filesystem::path& folder);

}  // namespace tilegraph::snapshot
