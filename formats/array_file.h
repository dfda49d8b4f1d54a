#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/arrays/npz.h"
#include "formats/arrays/safetensors.h"

namespace tilegraph::formats {

// The arrays of an .npy, .npz or safetensors file, whichever it is.
class ArrayFile {
 public:
  static bool Recognizes(std::string_view file);
  static absl::StatusOr<ArrayFile> Open(const Bytes& file);

  bool Has(std::string_view name) const;
  absl::StatusOr<Array> Get(std::string_view name) const;

  // The first of these names that the file has, or else its only array.
  absl::StatusOr<Array> GetAny(std::initializer_list<std::string_view> names) const;

  // The archive, if it holds a SciPy matrix.
  const NpzReader* scipy() const;

 private:
  std::vector<std::string> names_;
  std::optional<NpzReader> archive_;
  NamedArrays arrays_;
};

}  // namespace tilegraph::formats
