#pragma once

#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "formats/arrays/bytes.h"

namespace tilegraph::formats {

struct ZipMember {
  std::string name;
  std::vector<Bytes> parts;  // its contents, one after another
};

// Writes a ZIP64 archive without compression. libzip would take four times as long: it checksums on
// one core, and writes 8 KiB at a time.
void WriteStoredZip(std::span<const ZipMember> members, std::ostream& out);

}  // namespace tilegraph::formats
