#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/arrays/array.h"
#include "formats/arrays/stored_zip.h"

struct zip;

namespace tilegraph::formats {

bool IsZip(std::string_view file);

// NumPy's .npz: a zip archive of .npy files, each decompressed when it is asked for. For one thread
// at a time.
class NpzReader {
 public:
  static absl::StatusOr<NpzReader> Open(Bytes file);

  std::vector<std::string> Names() const;
  bool Has(std::string_view name) const;
  absl::StatusOr<Array> Get(std::string_view name) const;
  absl::StatusOr<std::string> GetString(std::string_view name) const;

 private:
  absl::StatusOr<Bytes> Member(std::string_view name) const;

  Bytes file_;
  std::shared_ptr<zip> archive_;
};

class NpzWriter {
 public:
  void Add(std::string_view name, const Array& array);
  void AddString(std::string_view name, std::string_view text);

  // Writes without compression. An earlier file is replaced only on success.
  absl::Status Write(const std::string& path) const;

 private:
  std::vector<ZipMember> members_;
};

}  // namespace tilegraph::formats
