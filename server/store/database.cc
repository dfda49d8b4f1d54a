#include "server/store/database.h"

#include <sqlite3.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "common/status.h"

namespace tilegraph::store {
namespace {

int Bind(sqlite3_stmt* statement, int index, const Database::Value& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    return sqlite3_bind_int64(statement, index, *integer);
  }
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    // A null pointer would be NULL, and not an empty text.
    return sqlite3_bind_text64(statement, index, text->empty() ? "" : text->data(), text->size(),
                               SQLITE_STATIC, SQLITE_UTF8);
  }
  const std::string_view bytes = std::get<Database::Blob>(value).bytes;
  return sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), SQLITE_STATIC);
}

}  // namespace

int64_t Database::Row::Integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string_view Database::Row::Bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const std::string& path, bool create) {
  std::unique_ptr<Database> database(new Database(path.empty() ? ":memory:" : path));
  const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (create ? SQLITE_OPEN_CREATE : 0);
  TG_RETURN_IF_ERROR(database->Check(
      sqlite3_open_v2(database->path_.c_str(), &database->connection_, flags, nullptr)));
  return database;
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(connection_);
}

absl::Status Database::Check(int code) const {
  if (code == SQLITE_OK || code == SQLITE_DONE) return absl::OkStatus();
  const std::string message = absl::StrCat(path_, ": ", sqlite3_errmsg(connection_));
  const int cause = sqlite3_system_errno(connection_);
  switch (code) {
    case SQLITE_FULL:
    case SQLITE_NOMEM:
    case SQLITE_TOOBIG:
      return absl::ResourceExhaustedError(message);
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return absl::DataLossError(message);
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
      return absl::ErrnoToStatus(cause != 0 ? cause : EIO, message);
    default:
      return absl::InternalError(message);
  }
}

absl::Status Database::Run(const char* sql, std::initializer_list<Value> values,
                           absl::FunctionRef<void(const Row&)> on_row) {
  sqlite3_stmt*& compiled = statements_[sql];
  if (compiled == nullptr) {
    TG_RETURN_IF_ERROR(Check(sqlite3_prepare_v2(connection_, sql, -1, &compiled, nullptr)));
  }
  sqlite3_stmt* const statement = compiled;
  const absl::Cleanup reset = [statement] {
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
  };
  int index = 0;
  for (const Value& value : values) TG_RETURN_IF_ERROR(Check(Bind(statement, ++index, value)));
  int code = sqlite3_step(statement);
  for (; code == SQLITE_ROW; code = sqlite3_step(statement)) on_row(Row(statement));
  return Check(code);
}

absl::Status Database::Transaction(absl::FunctionRef<absl::Status()> body) {
  TG_RETURN_IF_ERROR(Run("BEGIN IMMEDIATE"));
  const absl::Cleanup rollback = [this] {  // some errors have done so already
    if (!sqlite3_get_autocommit(connection_)) Run("ROLLBACK").IgnoreError();
  };
  TG_RETURN_IF_ERROR(body());
  return Run("COMMIT");
}

}  // namespace tilegraph::store
