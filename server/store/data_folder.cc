#include "server/store/data_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <utility>
#include <vector>

#include "absl/log/log.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "formats/arrays/file.h"
#include "snapshot/disk.h"

namespace tilegraph::store {
namespace {

namespace fs = std::filesystem;

constexpr int kFormat = 1;
constexpr char kFormatFile[] = "format";
constexpr std::string_view kFormatPrefix = "tilegraph data folder ";
constexpr char kCatalogFile[] = "catalog.sqlite";
constexpr char kSnapshots[] = "snapshots";

absl::Status CheckFormat(const fs::path& file, std::string_view text) {
  int format = 0;
  if (!absl::ConsumePrefix(&text, kFormatPrefix) || !absl::SimpleAtoi(text, &format) ||
      format < 1) {
    return absl::DataLossError(absl::StrCat(file.string(), " is damaged"));
  }
  if (format <= kFormat) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      "the data folder ", file.parent_path().string(), " has format ", format,
      ", from a newer release; this one reads format ", kFormat, " and has left it as it is"));
}

// All the snapshots of one item share it.
std::string StemOf(std::string_view snapshot) { return fs::path(snapshot).stem(); }

}  // namespace

absl::Status DataFolder::Lock() {
  lock_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (lock_ >= 0 && flock(lock_, LOCK_EX | LOCK_NB) == 0) return absl::OkStatus();
  const int cause = errno;
  if (cause != EWOULDBLOCK) return absl::ErrnoToStatus(cause, "cannot lock " + path_.string());
  return absl::FailedPreconditionError(
      absl::StrCat("the data folder ", path_.string(),
                   " is in use by another server; give this one its own --data-dir"));
}

// The format file comes after the catalog and before any snapshot, so a crash here is harmless.
absl::Status DataFolder::Create() {
  std::error_code error;
  if (fs::exists(path_ / kSnapshots, error)) {
    return absl::FailedPreconditionError(
        absl::StrCat(path_.string(), " has a folder named ", kSnapshots, " but no file named ",
                     kFormatFile, ": it is damaged, or is not a data folder"));
  }
  TG_ASSIGN_OR_RETURN(catalog_, Catalog::Open(path_ / kCatalogFile, /*create=*/true));
  const auto text = formats::Bytes::Of(absl::StrCat(kFormatPrefix, kFormat, "\n"));
  const fs::path draft = path_ / absl::StrCat(kFormatFile, ".new");
  TG_RETURN_IF_ERROR(snapshot::WriteSynced(draft, {&text, 1}));
  TG_RETURN_IF_ERROR(snapshot::SyncFolder(path_));
  fs::rename(draft, path_ / kFormatFile, error);
  TG_RETURN_IF_ERROR(snapshot::StatusOf(error, path_ / kFormatFile));
  return snapshot::SyncFolder(path_);
}

absl::StatusOr<std::unique_ptr<DataFolder>> DataFolder::Open(const fs::path& path) {
  std::unique_ptr<DataFolder> folder(new DataFolder(path.empty() ? path : fs::absolute(path)));
  if (!folder->durable()) {
    TG_ASSIGN_OR_RETURN(folder->catalog_, Catalog::Open("", /*create=*/true));
    return folder;
  }
  const fs::path& root = folder->path_;
  if (std::error_code error; !fs::exists(root, error)) {
    TG_RETURN_IF_ERROR(snapshot::MakeFolders(root));
    fs::permissions(root, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove,
                    error);
  }
  TG_RETURN_IF_ERROR(folder->Lock());
  const absl::StatusOr<formats::Bytes> format = formats::ReadFile(root / kFormatFile);
  if (absl::IsNotFound(format.status())) {
    TG_RETURN_IF_ERROR(folder->Create());
  } else {
    TG_RETURN_IF_ERROR(format.status());
    TG_RETURN_IF_ERROR(CheckFormat(root / kFormatFile, format->view()));
    TG_ASSIGN_OR_RETURN(folder->catalog_, Catalog::Open(root / kCatalogFile, /*create=*/false));
  }
  TG_RETURN_IF_ERROR(snapshot::MakeFolders(root / kSnapshots));
  return folder;
}

DataFolder::~DataFolder() {
  catalog_.reset();
  if (lock_ >= 0) close(lock_);
}

fs::path DataFolder::SnapshotFolder(std::string_view snapshot) const {
  return path_ / kSnapshots / snapshot;
}

absl::StatusOr<DataFolder::Staged> DataFolder::Stage(
    snapshot::Kind kind, std::string_view name,
    absl::FunctionRef<absl::Status(const fs::path&)> write) {
  if (!durable()) return std::make_shared<const std::string>();
  constexpr size_t kLongestStem = 200;  // a file's name has at most 255 bytes
  absl::ReleasableMutexLock lock(mutex_);
  const auto entry = staged_.insert(
      snapshot::UniqueName(absl::StrCat(NameOf(kind), "-", name.substr(0, kLongestStem), ".")));
  lock.Release();
  Staged staged(&*entry.first, [this, entry](const std::string*) {
    absl::ReleasableMutexLock lock(mutex_);
    staged_.erase(entry.first);
    lock.Release();
    Sweep();
  });
  TG_RETURN_IF_ERROR(write(SnapshotFolder(*staged)));
  return staged;
}

void DataFolder::Sweep() {
  if (!durable()) return;
  // In this order, a snapshot that is on its way into the catalog is seen in one of the two.
  std::set<std::string> unused =
      snapshot::NamesIn(path_ / kSnapshots).value_or(std::set<std::string>());
  {
    const absl::MutexLock lock(mutex_);
    for (const std::string& snapshot : staged_) unused.erase(snapshot);
  }
  const absl::StatusOr<std::vector<Catalog::Item>> items = catalog_->Items();
  if (!items.ok()) return;
  std::error_code error;
  for (const Catalog::Item& item : *items) {
    if (unused.erase(item.snapshot) > 0 || fs::exists(SnapshotFolder(item.snapshot), error))
      continue;
    // The catalog may be older than the snapshots, and another of them the only copy.
    std::erase_if(unused,
                  [&](const auto& other) { return StemOf(other) == StemOf(item.snapshot); });
  }
  for (const std::string& snapshot : unused) {
    fs::remove_all(SnapshotFolder(snapshot), error);
    LOG_IF(WARNING, error && error != std::errc::no_such_file_or_directory)
        << "cannot delete " << SnapshotFolder(snapshot) << ": " << error.message();
  }
}

}  // namespace tilegraph::store
