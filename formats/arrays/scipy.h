#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "formats/arrays/matrix.h"

namespace tilegraph::formats {

// What scipy.sparse.save_npz wrote, in any of its layouts: CSR, CSC, COO, BSR or DIA. A CSR file
// gives a compressed matrix, and the others give coordinates.
absl::StatusOr<Matrix> ReadScipyNpz(const std::string& path);

}  // namespace tilegraph::formats
