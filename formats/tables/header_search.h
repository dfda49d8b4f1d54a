#pragma once

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "formats/tables/sample.h"
#include "formats/tables/table.h"

namespace tilegraph::formats {

// What stands above a table's values, as rows of the sample. At most one of them is set.
struct Heading {
  const Row* header = nullptr;
  const Row* end_of_title = nullptr;
};

// `has_header` is what the user stated. A line that could be either is an error that asks for it.
absl::StatusOr<Heading> FindHeading(std::string_view text, const Sample& sample,
                                    const TableKind& kind, std::optional<bool> has_header);

}  // namespace tilegraph::formats
