#pragma once

#include <ostream>
#include <string_view>

#include "absl/status/statusor.h"
#include "formats/arrays/matrix.h"

namespace tilegraph::formats {

bool HasMatrixMarketBanner(std::string_view text);

// Gives coordinates, with symmetry expanded and repeated entries added up. `text` is as DecodeText
// returns it.
absl::StatusOr<Matrix> ParseMatrixMarket(std::string_view text);

absl::Status WriteMatrixMarket(std::ostream& out, const Matrix& matrix);

}  // namespace tilegraph::formats
