#include "formats/node_table.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "formats/array_file.h"
#include "formats/arrays/file.h"
#include "formats/arrays/scipy.h"
#include "formats/arrays/within.h"
#include "formats/column_names.h"
#include "formats/matrix_market.h"
#include "formats/numbering.h"
#include "formats/tables/text.h"

namespace tilegraph::formats {
namespace {

enum class Content { kFeatures, kTargets };

constexpr int64_t kMaxDenseCells = int64_t{1} << 34;

Evidence HeaderEvidence(std::span<const std::string_view> cells) {
  return std::ranges::any_of(cells, NamesNode) ? Evidence::kStrong : Evidence::kNone;
}

// pandas writes its index first in CSV, and last in Parquet.
bool IsRowIndex(const Table& table, int column) {
  const std::string& name = table.columns[column].name;
  return NamesRowIndex(name) && (column == 0 || !name.empty());
}

// -1 if there is none.
absl::StatusOr<int> ChooseIdColumn(const Table& table, const std::string& stated) {
  if (stated == kNoColumn) return -1;
  if (!stated.empty()) return table.Find("--id-column", stated);
  const std::vector<Table::Column>& columns = table.columns;
  if (columns.size() < 2) return -1;
  if (const std::vector<int> named = ColumnsNamedAsIds(table); !named.empty()) {
    if (named[0] == 0 || named.size() == 1) return named[0];
    return Invalid("several columns could hold the node ids; pass --id-column");
  }
  if (!columns[0].numeric) return 0;
  for (int i = 0; table.has_header && i < std::ssize(columns); ++i) {
    if (IsRowIndex(table, i)) return i;
  }
  return -1;
}

absl::StatusOr<std::vector<int>> StatedColumns(const Table& table,
                                               std::span<const std::string> stated) {
  std::vector<int> chosen;
  for (const std::string& item : stated) {
    const absl::StatusOr<int> single = table.Find("--columns", item);
    if (single.ok()) {
      chosen.push_back(*single);
      continue;
    }
    const std::pair<std::string_view, std::string_view> range =
        absl::StrSplit(item, absl::MaxSplits('-', 1));
    const int64_t first = ParseInteger(range.first).value_or(0);
    const int64_t last = ParseInteger(range.second).value_or(0);
    if (first < 1 || first > last || last > std::ssize(table.columns)) return single.status();
    for (int number = first; number <= last; ++number) chosen.push_back(number - 1);
  }
  return chosen;
}

// Features are the numbers other than a label, and targets are the label if there is one.
std::vector<int> UsualColumns(const Table& table, int id, Content content) {
  const auto has_name = [](std::string_view name) {
    return [name](const Table::Column& c) { return absl::EqualsIgnoreCase(c.name, name); };
  };
  const bool coordinates = std::ranges::any_of(table.columns, has_name("x"));
  std::vector<int> numbers, labels;
  for (int i = 0; i < std::ssize(table.columns); ++i) {
    const Table::Column& column = table.columns[i];
    if (i == id || (table.has_header && IsRowIndex(table, i))) continue;
    if (NamesLabel(column.name) || (has_name("y")(column) && !coordinates)) {
      labels.push_back(i);
    } else if (column.numeric || column.example.empty()) {
      numbers.push_back(i);
    }
  }
  return content == Content::kTargets && !labels.empty() ? labels : numbers;
}

// A first column that counts the rows, in any order, is more likely ids than a feature.
template <typename T>
bool FirstColumnCounts(const Array& values) {
  const int64_t rows = values.shape[0], width = values.shape[1];
  if (rows < 3 || width < 2) return false;
  std::vector<bool> seen(rows + 1);
  for (int64_t row = 0; row < rows; ++row) {
    const T value = values.elements<T>()[row * width];
    if (!(value >= 0 && value <= rows) || value != std::trunc(value) || seen[value]) return false;
    seen[value] = true;
  }
  return !seen.front() || !seen.back();
}

// In "acct_no,label", the column of integers that nothing reads is more likely the ids than a
// feature. -1 if there is no such column.
int SpareColumnOfIntegers(const Table& table, std::span<const int> chosen) {
  std::vector<int> spare;
  for (int i = 0; i < std::ssize(table.columns); ++i) {
    if (!IsRowIndex(table, i) && std::ranges::count(chosen, i) == 0) spare.push_back(i);
  }
  if (spare.size() != 1) return -1;
  const Table::Column& column = table.columns[spare[0]];
  return column.numeric && column.example.find_first_of(".,") == std::string::npos ? spare[0] : -1;
}

absl::Status CouldBeIds(const Table& table, int column) {
  return Invalid(table.Label(column), " could be node ids; pass --id-column ", column + 1,
                 " or --id-column none");
}

absl::Status CheckDistinct(const Table& table, const NodeIds& ids) {
  TG_ASSIGN_OR_RETURN(const Numbering numbering, NumberByRank({ViewOf(ids)}));
  std::vector<int64_t> first_row(numbering.count, -1);
  for (int64_t row = 0; row < CountOf(ids); ++row) {
    const int64_t earlier = std::exchange(first_row[numbering.rows[0][row]], row);
    if (earlier < 0) continue;
    return Invalid(table.Place(row), ": the id ", ShowId(ids, row), " is on ", table.Place(earlier),
                   " too; --id-column picks another column");
  }
  return absl::OkStatus();
}

std::string Describe(const Table& table, int id, std::span<const int> chosen) {
  std::vector<bool> used(table.columns.size());
  for (const int column : chosen) used[column] = true;
  std::vector<std::string> unused;
  for (int i = 0; i < std::ssize(used) && unused.size() < 12; ++i) {
    if (i != id && !used[i]) unused.push_back(table.Label(i));
  }
  return absl::StrCat("from ", table.Label(chosen.front()),
                      chosen.size() > 1 ? " to " + table.Label(chosen.back()) : "", ", ",
                      id < 0 ? "in the order of the nodes" : "joined by " + table.Label(id),
                      unused.empty() ? "" : "; not used: ", absl::StrJoin(unused, ", "));
}

absl::StatusOr<NodeTable> FromTable(Bytes file, const NodeTableOptions& options, Content content) {
  const TableKind kind{.evidence = HeaderEvidence,
                       .header_flag = "table-header",
                       .numbered_header = true,
                       .doubt_is_data = true};
  TG_ASSIGN_OR_RETURN(const auto table, OpenTable(std::move(file), kind, options));
  TG_ASSIGN_OR_RETURN(const int id, ChooseIdColumn(*table, options.id_column));
  Table::Selection selection{.single_precision = content == Content::kFeatures};
  if (id >= 0) selection.ids = {id};
  TG_ASSIGN_OR_RETURN(selection.numbers, StatedColumns(*table, options.columns));
  if (options.columns.empty()) selection.numbers = UsualColumns(*table, id, content);
  if (selection.numbers.empty()) return Invalid("no column holds numbers; --columns picks some");
  if (content == Content::kTargets && table->has_header && options.id_column.empty()) {
    const int spare = SpareColumnOfIntegers(*table, selection.numbers);
    if (spare >= 0 && spare != id) return CouldBeIds(*table, spare);
  }

  TG_ASSIGN_OR_RETURN(Table::Cells cells, table->Read(selection));
  if (cells.rows == 0) return Invalid("there are no rows below the header");
  TG_RETURN_IF_ERROR(CheckExtent(cells.rows, "rows"));
  NodeTable result{.values = cells.numbers,
                   .understood = {Describe(*table, id, selection.numbers)}};
  if (id >= 0) {
    TextStore store;
    TG_RETURN_IF_ERROR(SettleIds(*table, cells.ids, options.text_ids, store));
    result.ids = CopyOf(std::move(cells.ids[0]));
    TG_RETURN_IF_ERROR(CheckDistinct(*table, *result.ids));
    return result;
  }
  const std::string& name = table->columns[selection.numbers[0]].name;
  const bool settled = !options.id_column.empty() || !options.columns.empty() ||
                       (!name.empty() && absl::ascii_isdigit(name.back()));  // f0, f1, ...
  if (!settled && (selection.single_precision ? FirstColumnCounts<float>(result.values)
                                              : FirstColumnCounts<double>(result.values))) {
    return CouldBeIds(*table, selection.numbers[0]);
  }
  return result;
}

absl::StatusOr<Array> Densify(Matrix sparse) {
  const int64_t cols = sparse.cols;
  if (sparse.rows * cols > kMaxDenseCells) {
    return Invalid("a dense ", sparse.rows, " × ", cols, " array is too large");
  }
  sparse = ToCoordinates(std::move(sparse));
  std::vector<float> values(sparse.entries(), 1), dense(sparse.rows * cols);
  if (sparse.values) {
    TG_ASSIGN_OR_RETURN(values, ToVector<float>(*sparse.values));
  }
  for (int64_t i = 0; i < sparse.entries(); ++i) {
    dense[sparse.row_indices[i] * cols + sparse.columns[i]] += values[i];
  }
  return Array::Of(std::move(dense), {sparse.rows, cols});
}

absl::StatusOr<Array> FromArrays(const Bytes& file, const NodeTableOptions& options,
                                 Content content) {
  if (!options.id_column.empty() && options.id_column != kNoColumn) {
    return Invalid("--id-column is for tables; the rows of an array are in the order of the nodes");
  }
  if (HasMatrixMarketBanner(file.view())) {
    TG_ASSIGN_OR_RETURN(Matrix matrix, ParseMatrixMarket(file.view()));
    return Densify(std::move(matrix));
  }
  TG_ASSIGN_OR_RETURN(const ArrayFile arrays, ArrayFile::Open(file));
  if (!options.columns.empty()) return arrays.Get(absl::StrJoin(options.columns, ","));
  if (arrays.scipy() && !arrays.Has("features")) {
    TG_ASSIGN_OR_RETURN(Matrix matrix, ParseScipyNpz(*arrays.scipy()));
    return Densify(std::move(matrix));
  }
  return content == Content::kFeatures ? arrays.GetAny({"x", "features", "node_feat"})
                                       : arrays.GetAny({"y", "targets", "labels", "node_label"});
}

absl::StatusOr<Array> AsFeatures(Array values) {
  if (values.shape.size() == 1) values.shape.push_back(1);
  return IsInteger(values.dtype) ? Convert<float>(values) : values;
}

// A table does not tell classes from other numbers, or a vector from one column.
absl::StatusOr<Array> AsTargets(Array values, bool tabular) {
  if (!tabular && !IsInteger(values.dtype)) return values;
  if (tabular && values.shape[1] == 1) values.shape.pop_back();
  const absl::StatusOr<Array> whole = Convert<int64_t>(values);
  return whole.ok() ? whole : Convert<double>(values);
}

absl::StatusOr<NodeTable> Parse(Bytes file, const NodeTableOptions& options, Content content) {
  const bool tabular = !ArrayFile::Recognizes(file.view()) && !HasMatrixMarketBanner(file.view());
  NodeTable table{.understood = {"in the order of the nodes"}};
  if (tabular) {
    TG_ASSIGN_OR_RETURN(table, FromTable(std::move(file), options, content));
  } else {
    TG_ASSIGN_OR_RETURN(table.values, FromArrays(file, options, content));
  }
  Array& values = table.values;
  if (values.shape.empty() || values.shape.size() > 2 || IsComplex(values.dtype)) {
    return Invalid("expected real numbers, one row per node, but found ", NameOf(values.dtype), " ",
                   ShapeText(values.shape));
  }
  TG_ASSIGN_OR_RETURN(
      values, content == Content::kFeatures ? AsFeatures(values) : AsTargets(values, tabular));
  table.understood[0] = absl::StrCat(content == Content::kFeatures ? "features: " : "targets: ",
                                     ShapeText(values.shape), ", ", table.understood[0]);
  return table;
}

absl::StatusOr<NodeTable> Read(const std::string& path, const NodeTableOptions& options,
                               Content content) {
  TG_ASSIGN_OR_RETURN(Bytes file, ReadFile(path));
  return Within(path, Parse(std::move(file), options, content));
}

}  // namespace

absl::StatusOr<NodeTable> ReadFeatures(const std::string& path, const NodeTableOptions& options) {
  return Read(path, options, Content::kFeatures);
}

absl::StatusOr<NodeTable> ReadTargets(const std::string& path, const NodeTableOptions& options) {
  return Read(path, options, Content::kTargets);
}

}  // namespace tilegraph::formats
