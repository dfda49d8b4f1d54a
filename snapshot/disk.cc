#include "snapshot/disk.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "absl/random/random.h"
#include "common/status.h"

namespace tilegraph::snapshot {
namespace {

namespace fs = std::filesystem;
using formats::Bytes;

// A large file is synced as it grows, so that an update's sync never queues behind gigabytes.
constexpr size_t kSyncEvery = 32 << 20;

absl::Status Failed(std::string_view action, const fs::path& path) {
  const int cause = errno;
  return absl::ErrnoToStatus(cause, absl::StrCat("cannot ", action, " ", path.string()));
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

}  // namespace tilegraph::snapshot
