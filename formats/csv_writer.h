#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "formats/arrays/array.h"
#include "formats/node_ids.h"

namespace tilegraph::formats {

// Text as one CSV field. What a spreadsheet would run as a formula gets a leading apostrophe, which
// the readers take off again.
std::string CsvField(std::string_view text);

// Appends the id of a row as such a field. Without `ids`, it is the row's number.
void AppendCsvId(std::string& line, const NodeIds& ids, int64_t row);
void AppendCsvId(std::string& line, const std::optional<NodeIds>& ids, int64_t row);

// Writes [rows] or [rows, width] under the header `HEADING,y0,y1,...`, with the fewest digits that
// give each value back. Without `ids`, nodes are row numbers. WriteFile provides a stream.
absl::Status WriteCsv(std::ostream& out, const std::optional<NodeIds>& ids, const Array& values,
                      std::string_view heading = "node");

}  // namespace tilegraph::formats
