#include "formats/arrays/npz.h"

#include <zip.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/strip.h"
#include "formats/arrays/file.h"
#include "formats/arrays/npy.h"
#include "formats/arrays/within.h"

namespace tilegraph::formats {
namespace {

constexpr uint64_t kMaxDeflateRatio = 1032;

std::string FileName(std::string_view name) { return absl::StrCat(name, ".npy"); }

absl::Status Consume(zip_error_t& error) {
  absl::Status status = Invalid(zip_error_strerror(&error));
  zip_error_fini(&error);
  return status;
}

}  // namespace

bool IsZip(std::string_view file) { return file.starts_with("PK\x03\x04"); }

absl::StatusOr<NpzReader> NpzReader::Open(Bytes file) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* source = zip_source_buffer_create(file.data(), file.size(), 0, &error);
  zip_t* archive = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  if (archive == nullptr) {
    zip_source_free(source);
    return Within("not a complete .npz file", Consume(error));
  }
  NpzReader reader;
  reader.file_ = std::move(file);
  reader.archive_.reset(archive, zip_discard);
  return reader;
}

std::vector<std::string> NpzReader::Names() const {
  std::vector<std::string> names;
  for (int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
    std::string_view name = absl::NullSafeStringView(zip_get_name(archive_.get(), i, 0));
    if (absl::ConsumeSuffix(&name, ".npy")) names.emplace_back(name);
  }
  return names;
}

bool NpzReader::Has(std::string_view name) const {
  return zip_name_locate(archive_.get(), FileName(name).c_str(), 0) >= 0;
}

absl::StatusOr<Bytes> NpzReader::Member(std::string_view name) const {
  zip_stat_t info;
  if (zip_stat(archive_.get(), FileName(name).c_str(), 0, &info) != 0) {
    return Invalid("the archive has no such array");
  }
  if (info.size / kMaxDeflateRatio > file_.size()) {
    return Invalid("it claims ", info.size, " bytes, in a file of ", file_.size());
  }
  zip_file_t* member = zip_fopen_index(archive_.get(), info.index, 0);
  if (member == nullptr) return Invalid(zip_strerror(archive_.get()));
  const absl::Cleanup close = [member] { zip_fclose(member); };

  char* data = nullptr;
  Bytes contents = Bytes::Allocate(info.size, data);
  char past_end = 0;  // libzip verifies the checksum on reaching the end
  if (zip_fread(member, data, info.size) != info.size || zip_fread(member, &past_end, 1) != 0) {
    return Invalid("it is damaged: ", zip_file_strerror(member));
  }
  return contents;
}

absl::StatusOr<Array> NpzReader::Get(std::string_view name) const {
  TG_ASSIGN_OR_RETURN(const Bytes member, Within(name, Member(name)));
  return Within(name, ParseNpy(member));
}

absl::StatusOr<std::string> NpzReader::GetString(std::string_view name) const {
  TG_ASSIGN_OR_RETURN(const Bytes member, Within(name, Member(name)));
  return Within(name, ParseNpyString(member));
}

void NpzWriter::Add(std::string_view name, const Array& array) {
  members_.push_back({FileName(name), {Bytes::Of(NpyHeader(array)), array.data}});
}

void NpzWriter::AddString(std::string_view name, std::string_view text) {
  members_.push_back({FileName(name), {Bytes::Of(NpyOfString(text))}});
}

absl::Status NpzWriter::Write(const std::string& path) const {
  return WriteFile(path, [&](std::ostream& out) {
    WriteStoredZip(members_, out);
    return absl::OkStatus();
  });
}

}  // namespace tilegraph::formats
