#include "snapshot/folder.h"

#include <sys/stat.h>

#include <cerrno>
#include <future>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/crc/crc32c.h"
#include "common/parallel.h"
#include "common/status.h"
#include "formats/arrays/file.h"
#include "snapshot/disk.h"

namespace tilegraph::snapshot {
namespace {

namespace fs = std::filesystem;
using formats::Bytes;
using nlohmann::json;

constexpr int kFormat = 1;
constexpr char kManifest[] = "manifest.json";

struct Listed {
  uint64_t bytes = 0;
  uint32_t crc32c = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Listed, bytes, crc32c)
using Manifest = std::map<std::string, Listed>;

absl::Status Damaged(const fs::path& path, std::string_view how) {
  return absl::DataLossError(absl::StrCat(path.string(), " ", how));
}

Listed Measure(std::span<const Bytes> pieces) {
  constexpr size_t kBlock = 8 << 20;
  uint64_t bytes = 0;
  absl::crc32c_t crc{0};
  for (const Bytes& piece : pieces) {
    const auto block = [&](size_t i) { return piece.view().substr(i * kBlock, kBlock); };
    std::vector<absl::crc32c_t> crcs((piece.size() + kBlock - 1) / kBlock);
    ParallelFor(std::ssize(crcs), [&](int64_t i) { crcs[i] = absl::ComputeCrc32c(block(i)); });
    for (size_t i = 0; i < crcs.size(); ++i)
      crc = absl::ConcatCrc32c(crc, crcs[i], block(i).size());
    bytes += piece.size();
  }
  return {bytes, static_cast<uint32_t>(crc)};
}

absl::StatusOr<Manifest> ReadManifest(const fs::path& path) {
  const absl::StatusOr<Bytes> text = formats::ReadFile(path);
  if (absl::IsNotFound(text.status())) return Damaged(path, "is missing");
  TG_RETURN_IF_ERROR(text.status());
  try {
    const json manifest = json::parse(text->view());
    if (const int64_t format = manifest.at("format"); format > kFormat) {
      return absl::FailedPreconditionError(
          absl::StrCat(path.string(), " has format ", format,
                       ", from a newer release; this one reads format ", kFormat));
    }
    return manifest.at("files").get<Manifest>();
  } catch (const json::exception&) {
    return Damaged(path, "is damaged or cut short");
  }
}

absl::Status CheckSize(const fs::path& path, const Listed& listed) {
  std::error_code error;
  const uint64_t bytes = fs::file_size(path, error);
  if (error == std::errc::no_such_file_or_directory) return Damaged(path, "is missing");
  TG_RETURN_IF_ERROR(StatusOf(error, path));
  if (bytes == listed.bytes) return absl::OkStatus();
  return Damaged(path, absl::StrCat("has ", bytes, " bytes, not ", listed.bytes));
}

absl::StatusOr<Bytes> ReadChecked(const fs::path& path, const Listed& listed) {
  TG_ASSIGN_OR_RETURN(Bytes contents, formats::ReadFile(path));
  const Listed found = Measure({&contents, 1});
  if (found.bytes != listed.bytes || found.crc32c != listed.crc32c) {
    return Damaged(path, "is damaged: it does not match its checksum");
  }
  return contents;
}

}  // namespace

absl::Status WriteFolder(const fs::path& folder, const FilesToWrite& files) {
  if (mkdir(folder.c_str(), 0777) != 0) {
    const int cause = errno;
    return absl::ErrnoToStatus(cause, "cannot create " + folder.string());
  }
  absl::Cleanup undo = [&] {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
  };
  Manifest listed;
  for (const auto& [name, pieces] : files) {
    TG_RETURN_IF_ERROR(WriteSynced(folder / name, pieces));
    listed[name] = Measure(pieces);
  }
  const Bytes manifest = Bytes::Of(json{{"format", kFormat}, {"files", listed}}.dump(1) + "\n");
  TG_RETURN_IF_ERROR(WriteSynced(folder / kManifest, {&manifest, 1}));
  TG_RETURN_IF_ERROR(SyncFolder(folder));
  TG_RETURN_IF_ERROR(SyncFolder(folder / ".."));
  std::move(undo).Cancel();
  return absl::OkStatus();
}

absl::StatusOr<Files> ReadFolder(const fs::path& folder) {
  constexpr size_t kMostFiles = 64;
  TG_ASSIGN_OR_RETURN(const Manifest manifest, ReadManifest(folder / kManifest));
  // Sizes first: a copy that is still running is then refused without reading it.
  for (const auto& [name, listed] : manifest) {
    if (manifest.size() > kMostFiles || name.find('/') != std::string::npos) {
      return Damaged(folder / kManifest, "lists files that no snapshot has");
    }
    TG_RETURN_IF_ERROR(CheckSize(folder / name, listed));
  }
  std::map<std::string, std::future<absl::StatusOr<Bytes>>> reads;
  for (const auto& [name, listed] : manifest) {
    reads[name] = std::async(std::launch::async, ReadChecked, folder / name, listed);
  }
  Files files;
  for (auto& [name, read] : reads) {
    TG_ASSIGN_OR_RETURN(files[name], read.get());
  }
  return files;
}

}  // namespace tilegraph::snapshot
