#include "server/store/catalog.h"

#include <utility>

#include "absl/crc/crc32c.h"
#include "common/status.h"

namespace tilegraph::store {
namespace {

using snapshot::Kind;
using Row = Database::Row;

// The last version of so many dropped names is kept. That of older ones raises a common floor.
constexpr int64_t kRememberedDrops = 10'000;

constexpr const char* kSettings[] = {
    "PRAGMA journal_mode = WAL",
    "PRAGMA synchronous = FULL",
    "PRAGMA journal_size_limit = 16777216",
    "PRAGMA secure_delete = OFF",  // or dropping a graph would need room on a full disk
    "PRAGMA temp_store = MEMORY",
};

constexpr const char* kSchema[] = {
    R"(CREATE TABLE IF NOT EXISTS items (
         kind TEXT NOT NULL, name TEXT NOT NULL, version INTEGER NOT NULL, snapshot TEXT NOT NULL,
         snapshot_version INTEGER NOT NULL, device TEXT NOT NULL,
         PRIMARY KEY (kind, name)) WITHOUT ROWID)",
    R"(CREATE TABLE IF NOT EXISTS updates (
         graph TEXT NOT NULL, version INTEGER NOT NULL, crc32c INTEGER NOT NULL,
         batch BLOB NOT NULL, UNIQUE (graph, version)))",
    R"(CREATE TABLE IF NOT EXISTS update_ids (
         graph TEXT NOT NULL, version INTEGER NOT NULL, id TEXT NOT NULL,
         fingerprint INTEGER NOT NULL, PRIMARY KEY (graph, version),
         UNIQUE (graph, id)) WITHOUT ROWID)",
    R"(CREATE TABLE IF NOT EXISTS dropped (
         sequence INTEGER PRIMARY KEY, kind TEXT NOT NULL, name TEXT NOT NULL,
         version INTEGER NOT NULL, UNIQUE (kind, name)))",
    "CREATE TABLE IF NOT EXISTS counters AS SELECT 0 AS version_floor, 0 AS failed_changes",
};

int64_t ChecksumOf(std::string_view bytes) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Catalog>> Catalog::Open(const std::string& path, bool create) {
  TG_ASSIGN_OR_RETURN(std::unique_ptr<Database> database, Database::Open(path, create));
  // This spares the journal its shared memory, which some volumes lack.
  TG_RETURN_IF_ERROR(database->Run("PRAGMA locking_mode = EXCLUSIVE"));
  if (create) TG_RETURN_IF_ERROR(database->Run("PRAGMA auto_vacuum = INCREMENTAL"));
  for (const char* setting : kSettings) TG_RETURN_IF_ERROR(database->Run(setting));
  if (create) {
    TG_RETURN_IF_ERROR(database->Transaction([&] {
      for (const char* table : kSchema) TG_RETURN_IF_ERROR(database->Run(table));
      return absl::OkStatus();
    }));
  }
  std::unique_ptr<Catalog> catalog(new Catalog(path, std::move(database)));
  TG_RETURN_IF_ERROR(catalog->Items().status());
  return catalog;
}

absl::Status Catalog::Change(absl::FunctionRef<absl::Status()> body) {
  const absl::MutexLock lock(mutex_);
  absl::Status status = database_->Transaction(body);
  // A commit whose sync failed may be whole in SQLite's journal, and would then come back after a
  // crash. The next commit overwrites it, so make one now.
  in_doubt_ = !status.ok() &&
              !database_->Run("UPDATE counters SET failed_changes = failed_changes + 1").ok();
  return status;
}

absl::StatusOr<std::vector<Catalog::Item>> Catalog::Items() {
  const absl::MutexLock lock(mutex_);
  if (in_doubt_) return absl::UnavailableError(absl::StrCat(path_, " cannot be written to"));
  std::vector<Item> items;
  TG_RETURN_IF_ERROR(database_->Run(
      "SELECT kind, name, version, snapshot, snapshot_version, device FROM items", {},
      [&](const Row& row) {
        items.push_back({row.Bytes(0) == NameOf(Kind::kGraph) ? Kind::kGraph : Kind::kModel,
                         std::string(row.Bytes(1)), row.Integer(2), std::string(row.Bytes(3)),
                         row.Integer(4), std::string(row.Bytes(5))});
      }));
  return items;
}

absl::StatusOr<std::vector<formats::Bytes>> Catalog::Log(const Item& item) {
  const absl::MutexLock lock(mutex_);
  std::vector<formats::Bytes> batches;
  int64_t next = item.snapshot_version + 1;
  TG_RETURN_IF_ERROR(
      database_->Run("SELECT version, crc32c, batch FROM updates WHERE graph = ?1 ORDER BY version",
                     {item.name}, [&](const Row& row) {
                       if (row.Integer(0) != next || row.Integer(1) != ChecksumOf(row.Bytes(2)))
                         return;
                       batches.push_back(formats::Bytes::Of(std::string(row.Bytes(2))));
                       ++next;
                     }));
  if (next == item.version + 1) return batches;
  return absl::DataLossError(
      absl::StrCat(path_, " is damaged: the update to version ", next, " is altered or missing"));
}

absl::StatusOr<std::optional<uint32_t>> Catalog::FindUpdate(std::string_view graph,
                                                            std::string_view id) {
  const absl::MutexLock lock(mutex_);
  std::optional<uint32_t> fingerprint;
  TG_RETURN_IF_ERROR(
      database_->Run("SELECT fingerprint FROM update_ids WHERE graph = ?1 AND id = ?2", {graph, id},
                     [&](const Row& row) { fingerprint = row.Integer(0); }));
  return fingerprint;
}

// Deletes what the updates of a graph have left.
absl::Status Catalog::Forget(Kind kind, std::string_view name) {
  if (kind != Kind::kGraph) return absl::OkStatus();
  TG_RETURN_IF_ERROR(database_->Run("DELETE FROM updates WHERE graph = ?1", {name}));
  return database_->Run("DELETE FROM update_ids WHERE graph = ?1", {name});
}

absl::StatusOr<int64_t> Catalog::Replace(Kind kind, std::string_view name,
                                         std::string_view snapshot, std::string_view device) {
  int64_t version = 0;
  TG_RETURN_IF_ERROR(Change([&] {
    TG_RETURN_IF_ERROR(database_->Run(
        R"(SELECT 1 + coalesce((SELECT version FROM items WHERE kind = ?1 AND name = ?2),
                               (SELECT version FROM dropped WHERE kind = ?1 AND name = ?2),
                               version_floor) FROM counters)",
        {NameOf(kind), name}, [&](const Row& row) { version = row.Integer(0); }));
    TG_RETURN_IF_ERROR(database_->Run("REPLACE INTO items VALUES (?1, ?2, ?3, ?4, ?3, ?5)",
                                      {NameOf(kind), name, version, snapshot, device}));
    return Forget(kind, name);
  }));
  return version;
}

absl::Status Catalog::Append(std::string_view graph, int64_t version, std::string_view batch,
                             std::string_view id, uint32_t fingerprint) {
  return Change([&] {
    if (!path_.empty()) {
      TG_RETURN_IF_ERROR(
          database_->Run("INSERT INTO updates VALUES (?1, ?2, ?3, ?4)",
                         {graph, version, ChecksumOf(batch), Database::Blob{batch}}));
    }
    if (!id.empty()) {
      TG_RETURN_IF_ERROR(database_->Run("DELETE FROM update_ids WHERE graph = ?1 AND version <= ?2",
                                        {graph, version - kRememberedUpdates}));
      TG_RETURN_IF_ERROR(database_->Run("INSERT INTO update_ids VALUES (?1, ?2, ?3, ?4)",
                                        {graph, version, id, int64_t{fingerprint}}));
    }
    return database_->Run("UPDATE items SET version = ?2 WHERE kind = 'graph' AND name = ?1",
                          {graph, version});
  });
}

absl::Status Catalog::Rebase(std::string_view graph, std::string_view snapshot, int64_t version) {
  return Change([&] {
    TG_RETURN_IF_ERROR(database_->Run(
        "UPDATE items SET snapshot = ?2, snapshot_version = ?3 WHERE kind = 'graph' AND name = ?1",
        {graph, snapshot, version}));
    return database_->Run("DELETE FROM updates WHERE graph = ?1 AND version <= ?2",
                          {graph, version});
  });
}

absl::Status Catalog::Drop(Kind kind, std::string_view name) {
  TG_RETURN_IF_ERROR(Change([&] {
    TG_RETURN_IF_ERROR(database_->Run(R"(REPLACE INTO dropped (kind, name, version)
        SELECT kind, name, version FROM items WHERE kind = ?1 AND name = ?2)",
                                      {NameOf(kind), name}));
    TG_RETURN_IF_ERROR(
        database_->Run("DELETE FROM items WHERE kind = ?1 AND name = ?2", {NameOf(kind), name}));
    int64_t floor = 0;
    TG_RETURN_IF_ERROR(database_->Run(
        R"(DELETE FROM dropped WHERE sequence <= (SELECT max(sequence) FROM dropped) - ?1
           RETURNING version)",
        {kRememberedDrops}, [&](const Row& row) { floor = std::max(floor, row.Integer(0)); }));
    TG_RETURN_IF_ERROR(
        database_->Run("UPDATE counters SET version_floor = ?1 WHERE version_floor < ?1", {floor}));
    return Forget(kind, name);
  }));
  // Room that is not given back now is used again by later updates.
  const absl::MutexLock lock(mutex_);
  database_->Run("PRAGMA incremental_vacuum").IgnoreError();
  return absl::OkStatus();
}

}  // namespace tilegraph::store
