#include "formats/tables/table.h"

#include <dlfcn.h>

#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "common/status.h"
#include "formats/tables/text.h"
#include "formats/tables/text_table.h"

namespace tilegraph::formats {
namespace {

absl::StatusOr<std::unique_ptr<Table>> OpenParquet(const Bytes& file) {
  std::error_code ignored;
  const auto programs = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  void* module = dlopen((programs.string() + "/../lib/libtilegraph-parquet.so").c_str(), RTLD_LAZY);
  void* entry = module ? dlsym(module, "TilegraphOpenParquet") : nullptr;
  if (entry == nullptr) {
    return absl::UnimplementedError(absl::StrCat(
        "reading Parquet needs a build with Arrow (TILEGRAPH_PARQUET=ON): ", dlerror()));
  }
  absl::StatusOr<std::unique_ptr<Table>> table;
  reinterpret_cast<OpenParquetFunction*>(entry)(file, &table);
  return table;
}

}  // namespace

std::string Table::Label(int column) const {
  const std::string& name = columns[column].name;
  return absl::StrCat("column ", column + 1, name.empty() ? "" : " (" + Quoted(name) + ")");
}

absl::StatusOr<int> Table::Find(std::string_view flag, std::string_view value) const {
  for (const bool exactly : {true, false}) {
    std::vector<int> found;
    for (int column = 0; column < std::ssize(columns); ++column) {
      const std::string& name = columns[column].name;
      if (exactly ? name == value : absl::EqualsIgnoreCase(name, value)) found.push_back(column);
    }
    if (found.size() == 1) return found[0];
    if (found.size() > 1) return Invalid(flag, ": several columns are named ", Quoted(value));
  }
  const int64_t number = ParseInteger(value).value_or(0);
  if (number >= 1 && number <= std::ssize(columns)) return number - 1;

  std::vector<std::string> names;
  for (const Column& column : columns) {
    if (has_header && names.size() < 12) names.push_back(Quoted(column.name));
  }
  return Invalid(flag, ": there is no column ", Quoted(value), "; the columns are 1 to ",
                 columns.size(), names.empty() ? "" : ": ", absl::StrJoin(names, ", "));
}

absl::StatusOr<std::unique_ptr<Table>> OpenTable(Bytes file, const TableKind& kind,
                                                 const TableOptions& options) {
  // The magic is followed by Thrift, whose first byte is no printable character.
  if (file.view().starts_with("PAR1") && file.size() > 4 &&
      (file.view().ends_with("PAR1") || file.data()[4] == 0x15)) {
    return OpenParquet(file);
  }
  TG_ASSIGN_OR_RETURN(Bytes text, DecodeText(std::move(file)));
  return OpenTextTable(std::move(text), kind, options);
}

}  // namespace tilegraph::formats
