#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/tables/table.h"

namespace tilegraph::formats {

// How a table is written, as found from its first lines.
struct TextLayout {
  char separator = ',';
  bool decimal_comma = false;
  std::string comment_marks;
  std::string_view body;  // what follows the title and the header
  bool has_header = false;
  std::vector<Table::Column> columns;
  std::vector<std::string> comments;
};

absl::StatusOr<TextLayout> FindLayout(std::string_view text, const TableKind& kind,
                                      const TableOptions& options);

}  // namespace tilegraph::formats
