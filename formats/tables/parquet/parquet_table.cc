#include <arrow/array.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/compute/cast.h>
#include <arrow/io/memory.h>
#include <arrow/table.h>
#include <parquet/arrow/reader.h>

#include <algorithm>
#include <cmath>

#include "common/status.h"
#include "formats/tables/table.h"

namespace tilegraph::formats {
namespace {

using ArrowArray = std::shared_ptr<arrow::Array>;

template <typename T>
absl::StatusOr<T> FromArrow(arrow::Result<T> result) {
  if (result.ok()) return std::move(result).ValueUnsafe();
  const std::string& message = result.status().message();
  return Invalid(message.substr(0, message.find('\n')));
}

absl::StatusOr<ArrowArray> Cast(const ArrowArray& array, const arrow::TypeHolder& type,
                                bool may_round = false) {
  return FromArrow(arrow::compute::Cast(*array, type, arrow::compute::CastOptions(!may_round)));
}

bool IsNumeric(const arrow::DataType& type) {
  if (arrow::is_list_like(type.id())) {
    return IsNumeric(*type.field(0)->type());
  }
  return arrow::is_numeric(type.id()) || arrow::is_decimal(type.id()) ||
         type.id() == arrow::Type::BOOL;
}

class ParquetTable final : public Table {
 public:
  ParquetTable(Bytes file, std::unique_ptr<parquet::arrow::FileReader> reader,
               const arrow::Schema& schema)
      : file_(std::move(file)), reader_(std::move(reader)) {
    format = "Parquet";
    has_header = true;
    for (const auto& field : schema.fields()) {
      const bool pandas_index = field->name().starts_with("__index_level_");
      columns.push_back({pandas_index ? "index" : field->name(), IsNumeric(*field->type()),
                         field->type()->ToString()});
    }
  }

  absl::StatusOr<Cells> Read(const Selection& selection) override {
    Cells cells{.rows = reader_->parquet_reader()->metadata()->num_rows()};
    for (const int column : selection.ids) {
      TG_ASSIGN_OR_RETURN(cells.ids.emplace_back(), ReadIds(column));
    }
    for (const int column : selection.words) {
      TG_ASSIGN_OR_RETURN(const ArrowArray words, ReadColumn(column));
      TG_ASSIGN_OR_RETURN(cells.words.emplace_back(), AsText(column, words));
    }
    std::vector<Block> blocks;
    for (const int column : selection.numbers) {
      TG_ASSIGN_OR_RETURN(blocks.emplace_back(), ReadNumbers(column));
    }
    cells.numbers = selection.single_precision ? SideBySide<float>(blocks, cells.rows)
                                               : SideBySide<double>(blocks, cells.rows);
    return cells;
  }

  std::string Place(int64_t row) const override { return absl::StrCat("row ", row + 1); }

 private:
  struct Block {
    std::shared_ptr<arrow::DoubleArray> values;
    int64_t width = 1;
  };

  absl::Status Unreadable(int column, const absl::Status& cause) const {
    return Within(Label(column), cause);
  }

  absl::StatusOr<ArrowArray> ReadColumn(int column) const {
    std::shared_ptr<arrow::ChunkedArray> chunks;
    if (const arrow::Status read = reader_->ReadColumn(column, &chunks); !read.ok()) {
      return Unreadable(column, FromArrow<int>(read).status());
    }
    TG_ASSIGN_OR_RETURN(ArrowArray array, FromArrow(chunks->num_chunks() == 0
                                                        ? arrow::MakeEmptyArray(chunks->type())
                                                        : arrow::Concatenate(chunks->chunks())));
    if (array->length() != reader_->parquet_reader()->metadata()->num_rows()) {
      return Invalid(Label(column), " has ", array->length(), " rows, unlike the file");
    }
    for (int64_t row = 0; array->null_count() > 0 && row < array->length(); ++row) {
      if (array->IsNull(row)) return Invalid(Place(row), ": ", Label(column), " is null");
    }
    return array;
  }

  absl::StatusOr<TextColumn> AsText(int column, const ArrowArray& array) {
    const absl::StatusOr<ArrowArray> text = Cast(array, arrow::large_utf8());
    if (!text.ok()) return Unreadable(column, text.status());
    const auto& strings = static_cast<const arrow::LargeStringArray&>(*kept_.emplace_back(*text));
    TextColumn cells(strings.length());
    for (int64_t row = 0; row < strings.length(); ++row) {
      cells[row] = strings.GetView(row);
      if (cells[row].empty()) return Invalid(Place(row), ": ", Label(column), " is empty");
    }
    return cells;
  }

  absl::StatusOr<IdColumn> ReadIds(int column) {
    TG_ASSIGN_OR_RETURN(const ArrowArray array, ReadColumn(column));
    if (arrow::is_integer(array->type_id())) {
      if (const absl::StatusOr<ArrowArray> integers = Cast(array, arrow::int64()); integers.ok()) {
        const int64_t* values = static_cast<const arrow::Int64Array&>(**integers).raw_values();
        return std::vector(values, values + array->length());
      }
    }
    return AsText(column, array);
  }

  absl::StatusOr<Block> ReadNumbers(int column) const {
    if (!columns[column].numeric) {
      return Invalid(Label(column), " holds ", columns[column].example, ", not numbers");
    }
    TG_ASSIGN_OR_RETURN(ArrowArray array, ReadColumn(column));
    const int64_t rows = array->length();
    int64_t width = 1;
    if (arrow::is_list_like(array->type_id())) {
      TG_ASSIGN_OR_RETURN(array, Cast(array, arrow::large_list(array->type()->field(0)->type())));
      const auto& lists = static_cast<const arrow::LargeListArray&>(*array);
      for (int64_t row = 0; row < rows; ++row) {
        if (row == 0) width = lists.value_length(row);
        if (lists.value_length(row) == width) continue;
        return Invalid(Place(row), ": ", Label(column), " holds ", lists.value_length(row),
                       " numbers, but the first row holds ", width);
      }
      TG_ASSIGN_OR_RETURN(array, FromArrow(lists.Flatten()));
    }
    const absl::StatusOr<ArrowArray> doubles = Cast(array, arrow::float64(), /*may_round=*/true);
    if (!doubles.ok()) return Unreadable(column, doubles.status());
    Block block{std::static_pointer_cast<arrow::DoubleArray>(*doubles), width};
    for (int64_t i = 0; i < block.values->length(); ++i) {
      if (block.values->IsNull(i) || std::isnan(block.values->Value(i))) {
        return Invalid(Place(i / width), ": ", Label(column), " lacks a number");
      }
    }
    return block;
  }

  template <typename T>
  static Array SideBySide(std::span<const Block> blocks, int64_t rows) {
    int64_t width = 0;
    for (const Block& block : blocks) width += block.width;
    std::vector<T> numbers(rows * width);
    auto out = numbers.begin();
    for (int64_t row = 0; width > 0 && row < rows; ++row) {
      for (const Block& block : blocks) {
        out = std::copy_n(block.values->raw_values() + row * block.width, block.width, out);
      }
    }
    return Array::Of(std::move(numbers), {rows, width});
  }

  const Bytes file_;
  const std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::vector<ArrowArray> kept_;  // what the text that was read points into
};

absl::StatusOr<std::unique_ptr<Table>> Open(const Bytes& file) {
  auto source =
      std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(file.view()));
  TG_ASSIGN_OR_RETURN(auto reader,
                      FromArrow(parquet::arrow::OpenFile(source, arrow::default_memory_pool())));
  std::shared_ptr<arrow::Schema> schema;
  if (const arrow::Status read = reader->GetSchema(&schema); !read.ok()) {
    return FromArrow<int>(read).status();
  }
  return std::make_unique<ParquetTable>(file, std::move(reader), *schema);
}

}  // namespace

extern "C" OpenParquetFunction TilegraphOpenParquet;
void TilegraphOpenParquet(const Bytes& file, absl::StatusOr<std::unique_ptr<Table>>* table) {
  *table = Open(file);
}

}  // namespace tilegraph::formats
