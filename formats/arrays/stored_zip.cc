#include "formats/arrays/stored_zip.h"

#include <zlib.h>

#include <cstdint>

#include "absl/strings/str_cat.h"
#include "common/parallel.h"

namespace tilegraph::formats {
namespace {

using U16 = uint16_t;
using U32 = uint32_t;
using U64 = uint64_t;

constexpr U16 kVersion = 45;    // 4.5, the first with ZIP64
constexpr U16 kDate = 0x21;     // 1980-01-01, so that equal contents give equal files
constexpr U16 kZip64Field = 1;  // holds each size or offset that is given as kInZip64
constexpr U32 kInZip64 = ~U32{0};
constexpr int64_t kChecksumBlockBytes = 2 << 20;

std::string Record(auto... fields) {
  return absl::StrCat(std::string_view(reinterpret_cast<const char*>(&fields), sizeof fields)...);
}

U32 ExtendChecksum(U32 checksum, const Bytes& part) {
  std::vector<std::pair<U32, int64_t>> blocks(part.size() / kChecksumBlockBytes + 1);
  ParallelFor(part.size(), kChecksumBlockBytes, [&](int64_t begin, int64_t end) {
    const auto* first = reinterpret_cast<const Bytef*>(part.data()) + begin;
    blocks[begin / kChecksumBlockBytes] = {crc32_z(0, first, end - begin), end - begin};
  });
  for (const auto& [own, size] : blocks) checksum = crc32_combine(checksum, own, size);
  return checksum;
}

}  // namespace

void WriteStoredZip(std::span<const ZipMember> members, std::ostream& out) {
  std::string directory;
  U64 offset = 0;
  for (const auto& [name, parts] : members) {
    U32 checksum = 0;
    U64 size = 0;
    for (const Bytes& part : parts) {
      checksum = ExtendChecksum(checksum, part);
      size += part.size();
    }
    const std::string about = Record(kVersion, /*flags*/ U16{0}, /*method*/ U16{0}, /*time*/ U16{0},
                                     kDate, checksum, kInZip64, kInZip64, U16(name.size()));
    const std::string header = absl::StrCat("PK\3\4", about, Record(/*extra bytes*/ U16{20}), name,
                                            Record(kZip64Field, U16{16}, size, size));
    absl::StrAppend(&directory, "PK\1\2", Record(kVersion), about,
                    Record(/*extra bytes*/ U16{28}, /*comment bytes*/ U16{0}, /*disk*/ U16{0},
                           /*attributes*/ U16{0}, U32{0}, kInZip64),
                    name, Record(kZip64Field, U16{24}, size, size, offset));
    out << header;
    for (const Bytes& part : parts) out << part.view();
    offset += header.size() + size;
  }
  // The ZIP64 end record, its locator, and the old end record, which defers to them.
  const U64 count = members.size(), directory_bytes = directory.size();
  out << directory << "PK\6\6"
      << Record(U64{44}, kVersion, kVersion, /*disks*/ U32{0}, U32{0}, count, count,
                directory_bytes, offset)
      << "PK\6\7" << Record(/*disk*/ U32{0}, offset + directory_bytes, /*disks*/ U32{1}) << "PK\5\6"
      << Record(/*disks*/ U32{0}, /*counts*/ kInZip64, kInZip64, kInZip64, /*comment*/ U16{0});
}

}  // namespace tilegraph::formats
