#pragma once

#include <ostream>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "formats/arrays/bytes.h"

namespace tilegraph::formats {

// The contents of a file or a pipe, decompressed if they are a gzip stream. Errors name the path.
absl::StatusOr<Bytes> ReadFile(const std::string& path);

// Replaces the file with what `write` produces. After an error, an earlier file is still there,
// unchanged. A device or a pipe is written directly. Errors name the path.
absl::Status WriteFile(const std::string& path,
                       absl::FunctionRef<absl::Status(std::ostream&)> write);

}  // namespace tilegraph::formats
