#include "formats/csv_writer.h"

#include "absl/strings/str_replace.h"
#include "common/status.h"
#include "formats/tables/text.h"
#include "formats/tables/text_table.h"

namespace tilegraph::formats {
namespace {

template <typename T>
void AppendValue(std::string& line, T value) {
  AppendNumber(line, value);
}

// As Python reads it: 1.5-2j.
void AppendValue(std::string& line, std::complex<double> value) {
  AppendNumber(line, value.real());
  if (!std::signbit(value.imag())) line += '+';
  AppendNumber(line, value.imag());
  line += 'j';
}

template <typename T>
absl::Status WriteRows(std::ostream& out, const std::optional<NodeIds>& ids, const Array& values,
                       int64_t width) {
  TG_ASSIGN_OR_RETURN(const Array converted, Convert<T>(values));
  WriteLines(out, values.shape[0], 1 + width, [&](int64_t row, std::string& text) {
    AppendCsvId(text, ids, row);
    for (const T value : converted.elements<T>().subspan(row * width, width)) {
      AppendValue(text += ',', value);
    }
  });
  return absl::OkStatus();
}

}  // namespace

std::string CsvField(std::string_view text) {
  std::string field = absl::StrCat(IsFormula(text) ? "'" : "", text);
  // Spreadsheets in some countries split at semicolons, and # and % begin comments.
  if (field.find_first_of(",;|\"\t\r\n#%") == field.npos) return field;
  return absl::StrCat("\"", absl::StrReplaceAll(field, {{"\"", "\"\""}}), "\"");
}

void AppendCsvId(std::string& line, const NodeIds& ids, int64_t row) {
  const auto* text = std::get_if<1>(&ids);
  line += text ? CsvField((*text)[row]) : IdText(ids, row);
}

void AppendCsvId(std::string& line, const std::optional<NodeIds>& ids, int64_t row) {
  ids ? AppendCsvId(line, *ids, row) : AppendNumber(line, row);
}

absl::Status WriteCsv(std::ostream& out, const std::optional<NodeIds>& ids, const Array& values,
                      std::string_view heading) {
  if (values.shape.empty() || values.shape.size() > 2 ||
      (ids && CountOf(*ids) != values.shape[0])) {
    return Invalid("an array of shape ", ShapeText(values.shape), " is not one row per node");
  }
  const int64_t width = values.shape.size() == 2 ? values.shape[1] : 1;
  out << heading;
  for (int64_t column = 0; column < width; ++column) out << absl::StrCat(",y", column);
  out << '\n';
  if (IsInteger(values.dtype)) return WriteRows<int64_t>(out, ids, values, width);
  if (IsComplex(values.dtype)) return WriteRows<std::complex<double>>(out, ids, values, width);
  return values.dtype == DType::kFloat64 ? WriteRows<double>(out, ids, values, width)
                                         : WriteRows<float>(out, ids, values, width);
}

}  // namespace tilegraph::formats
