#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/arrays/array.h"
#include "formats/tables/options.h"

namespace tilegraph::formats {

// Text points into the table that it was read from.
using TextColumn = std::vector<std::string_view>;
using IdColumn = std::variant<std::vector<int64_t>, TextColumn>;

// Rows and columns, from text or from Parquet.
class Table {
 public:
  struct Column {
    std::string name;      // empty without a header
    bool numeric = false;  // in text, judged by the first rows
    std::string example;   // one of its first values, if any
  };

  // Indices of columns. An empty cell in any of them is an error.
  struct Selection {
    std::vector<int> ids;
    std::vector<int> words;
    std::vector<int> numbers;
    bool single_precision = false;
  };

  struct Cells {
    int64_t rows = 0;
    std::vector<IdColumn> ids;
    std::vector<TextColumn> words;
    Array numbers;  // [rows, width] of float32 or float64. A column of lists adds their length
  };

  virtual ~Table() = default;

  virtual absl::StatusOr<Cells> Read(const Selection& selection) = 0;

  // Where a row is, for a message: "line 12".
  virtual std::string Place(int64_t row) const = 0;

  // "column 3 ('weight')"
  std::string Label(int column) const;

  // The column that an option's value names or numbers.
  absl::StatusOr<int> Find(std::string_view flag, std::string_view value) const;

  std::string format;  // "comma-separated text"
  std::vector<Column> columns;
  bool has_header = false;
  bool blank_separated = false;
  std::vector<std::string> comments;  // those above the first row, without their marks
};

// How sure it is that some cells are column names and not values.
enum class Evidence { kNone, kWeak, kStrong };

// What the caller knows of the table that it is about to read.
struct TableKind {
  Evidence (*evidence)(std::span<const std::string_view> cells);
  std::string_view header_flag;  // "header", for --header and --no-header
  bool numbered_header = false;  // whether 0,1,2,... is more likely pandas' names than values
  bool doubt_is_data = false;    // whether a first line that could be either is read as values
  bool one_column = false;       // whether text has one cell a line, whatever separators it holds
};

absl::StatusOr<std::unique_ptr<Table>> OpenTable(Bytes file, const TableKind& kind,
                                                 const TableOptions& options);

// The Parquet module's one export, under the name TilegraphOpenParquet.
using OpenParquetFunction = void(const Bytes& file, absl::StatusOr<std::unique_ptr<Table>>* table);

}  // namespace tilegraph::formats
