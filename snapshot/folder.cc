#include "snapshot/folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <future>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/crc/crc32c.h"
#include "absl/random/random.h"
#include "common/parallel.h"
#include "common/status.h"
#include "formats/arrays/file.h"

namespace tilegraph::snapshot {
namespace {

namespace fs = std::filesystem;
using formats::Bytes;
using nlohmann::json;

constexpr int kFormat = 1;
constexpr char kManifest[] = "manifest.json";

// A large file is synced as it grows, so that an update's sync never queues behind gigabytes.
constexpr size_t kSyncEvery = 32 << 20;

struct Listed {
  uint64_t bytes = 0;
  uint32_t crc32c = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Listed, bytes, crc32c)
using Manifest = std::map<std::string, Listed>;

absl::Status Failed(std::string_view action, const fs::path& path) {
  const int cause = errno;
  return absl::ErrnoToStatus(cause, absl::StrCat("cannot ", action, " ", path.string()));
}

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

absl::Status StatusOf(const std::error_code& error, const fs::path& path) {
  return error ? absl::ErrnoToStatus(error.value(), path.string()) : absl::OkStatus();
}

absl::StatusOr<std::set<std::string>> NamesIn(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    names.insert(entry->path().filename());
  }
  TG_RETURN_IF_ERROR(StatusOf(error, folder));
  return names;
}

std::string UniqueName(std::string_view prefix) {
  return absl::StrCat(prefix, absl::Hex(absl::Uniform<uint64_t>(absl::BitGen()), absl::kZeroPad16));
}

absl::Status WriteSynced(const fs::path& path, std::span<const Bytes> pieces) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (file < 0) return Failed("create", path);
  const absl::Cleanup closer = [file] { close(file); };
  size_t unsynced = 0;
  for (const Bytes& piece : pieces) {
    for (std::string_view rest = piece.view(); !rest.empty();) {
      if (unsynced >= kSyncEvery) {
        if (fsync(file) != 0) return Failed("sync", path);
        unsynced = 0;
      }
      const ssize_t written = write(file, rest.data(), std::min(rest.size(), kSyncEvery));
      if (written < 0 && errno == EINTR) continue;
      if (written < 0) return Failed("write", path);
      rest.remove_prefix(written);
      unsynced += written;
    }
  }
  return fsync(file) == 0 ? absl::OkStatus() : Failed("sync", path);
}

absl::Status SyncFolder(const fs::path& folder) {
  const int file = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (file < 0) return Failed("open", folder);
  const absl::Cleanup closer = [file] { close(file); };
  // EINVAL is a file system that has no such thing, as some network ones do not.
  return fsync(file) == 0 || errno == EINVAL ? absl::OkStatus() : Failed("sync", folder);
}

absl::Status MakeFolders(const fs::path& folder) {
  std::error_code error;
  if (fs::is_directory(folder, error)) return absl::OkStatus();
  const fs::path parent = folder.has_parent_path() ? folder.parent_path() : ".";
  if (parent != folder) TG_RETURN_IF_ERROR(MakeFolders(parent));
  fs::create_directory(folder, error);
  TG_RETURN_IF_ERROR(StatusOf(error, folder));
  return SyncFolder(parent);
}

absl::Status WriteFolder(const fs::path& folder, const FilesToWrite& files) {
  if (mkdir(folder.c_str(), 0777) != 0) return Failed("create", folder);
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
