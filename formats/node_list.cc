#include "formats/node_list.h"

#include <algorithm>

#include "formats/arrays/file.h"
#include "formats/arrays/npy.h"
#include "formats/arrays/within.h"
#include "formats/id_column.h"

namespace tilegraph::formats {
namespace {

NodeList IdsOrMask(std::vector<int64_t> numbers) {
  const auto is_bit = [](int64_t number) { return number == 0 || number == 1; };
  if (numbers.size() > 2 && std::ranges::all_of(numbers, is_bit)) {
    return Array::Of(std::move(numbers));
  }
  return NodeIds(std::move(numbers));
}

absl::StatusOr<NodeList> FromNpy(const Bytes& file) {
  TG_ASSIGN_OR_RETURN(const Array array, ParseNpy(file));
  if (array.shape.empty() || array.size() != array.shape[0]) {
    return Invalid("node ids have one dimension, not ", ShapeText(array.shape));
  }
  TG_ASSIGN_OR_RETURN(std::vector<int64_t> numbers, ToVector<int64_t>(array));
  if (array.dtype == DType::kBool) return Array::Of(std::move(numbers));
  return IdsOrMask(std::move(numbers));
}

absl::StatusOr<NodeList> FromColumn(Table& table, int column, bool text_ids) {
  TG_ASSIGN_OR_RETURN(Table::Cells cells, table.Read({.ids = {column}}));
  TextStore store;
  TG_RETURN_IF_ERROR(SettleIds(table, cells.ids, text_ids, store));
  if (IsText(cells.ids[0])) return CopyOf(std::move(cells.ids[0]));
  return IdsOrMask(std::get<0>(std::move(cells.ids[0])));
}

absl::StatusOr<NodeList> FromTable(const Bytes& file, TableOptions options) {
  const auto open = [&](bool one_column, bool header) {
    // So that the first line is the one taken as the header, and no id above it is passed over.
    const auto any_names = [](std::span<const std::string_view>) { return Evidence::kStrong; };
    options.header = header;
    return OpenTable(file, {.evidence = any_names, .one_column = one_column}, options);
  };
  for (const bool one_column : {false, true}) {
    TG_ASSIGN_OR_RETURN(const auto table, open(one_column, /*header=*/true));
    const std::vector<int> named = ColumnsNamedAsIds(*table);
    if (named.empty() || one_column != (table->columns.size() == 1)) continue;
    const Table::Column& column = table->columns[named[0]];
    if (column.example == column.name) continue;  // ids such as "user 1" and "user 2"
    if (named.size() > 1) return Invalid("several columns could hold the node ids; save just one");
    return FromColumn(*table, named[0], options.text_ids);
  }
  TG_ASSIGN_OR_RETURN(const auto table, open(/*one_column=*/true, /*header=*/false));
  if (table->columns.size() > 1) return Invalid("no column is named as the node ids");  // Parquet
  return FromColumn(*table, 0, options.text_ids);
}

}  // namespace

absl::StatusOr<NodeList> ReadNodeList(const std::string& path, const TableOptions& options) {
  TG_ASSIGN_OR_RETURN(const Bytes file, ReadFile(path));
  return Within(path, IsNpy(file.view()) ? FromNpy(file) : FromTable(file, options));
}

}  // namespace tilegraph::formats
