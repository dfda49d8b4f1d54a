#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "formats/arrays/array.h"

namespace tilegraph::formats {

// NumPy's .npy, in either byte order and in C or Fortran order. Never unpickles. Two-byte void
// elements, which is how NumPy stores ml_dtypes' bfloat16, are read and written as bfloat16.
absl::StatusOr<Array> ParseNpy(const Bytes& file);
absl::StatusOr<Array> ReadNpy(const std::string& path);
absl::Status WriteNpy(const std::string& path, const Array& array);

// What comes before the elements in the array's file.
std::string NpyHeader(const Array& array);

// A file that holds one ASCII string, as SciPy stores the name of a layout.
absl::StatusOr<std::string> ParseNpyString(const Bytes& file);
std::string NpyOfString(std::string_view text);

bool IsNpy(std::string_view file);

}  // namespace tilegraph::formats
