#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

struct sqlite3;
struct sqlite3_stmt;

namespace tilegraph::store {

// One SQLite connection, for one thread at a time. Errors name the file; a full disk is
// RESOURCE_EXHAUSTED, and a damaged file DATA_LOSS.
class Database {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Value = std::variant<int64_t, std::string_view, Blob>;

  // Valid during the call that it is passed to.
  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t Integer(int column) const;
    std::string_view Bytes(int column) const;  // of a text or a blob

   private:
    sqlite3_stmt* statement_;
  };

  // An empty path gives a database in memory.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::string& path, bool create);
  ~Database();

  // Runs one statement, with `values` for ?1, ?2... `sql` is a literal: it is compiled only once.
  absl::Status Run(
      const char* sql, std::initializer_list<Value> values = {},
      absl::FunctionRef<void(const Row&)> on_row = [](const Row&) {});

  // All that `body` runs, or none of it.
  absl::Status Transaction(absl::FunctionRef<absl::Status()> body);

 private:
  explicit Database(std::string path) : path_(std::move(path)) {}

  absl::Status Check(int code) const;

  const std::string path_;
  sqlite3* connection_ = nullptr;
  absl::flat_hash_map<const char*, sqlite3_stmt*> statements_;
};

}  // namespace tilegraph::store
