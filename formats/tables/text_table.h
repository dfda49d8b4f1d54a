#pragma once

#include "formats/tables/table.h"

namespace tilegraph::formats {

// `text` is as DecodeText returns it.
absl::StatusOr<std::unique_ptr<Table>> OpenTextTable(Bytes text, const TableKind& kind,
                                                     const TableOptions& options);

// Whether a spreadsheet would run the text as a formula, apart from any apostrophes in front. Such
// text is written with one more apostrophe, and read with one fewer.
inline bool IsFormula(std::string_view text) {
  const size_t first = text.find_first_not_of('\'');
  return first != text.npos && std::string_view("=+-@\t\r").find(text[first]) != text.npos;
}

}  // namespace tilegraph::formats
