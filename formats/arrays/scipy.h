#pragma once

#include "absl/status/statusor.h"
#include "formats/arrays/matrix.h"
#include "formats/arrays/npz.h"

namespace tilegraph::formats {

// What scipy.sparse.save_npz wrote, in any of its layouts: CSR, CSC, COO, BSR or DIA. A CSR file
// gives a compressed matrix, and the others give coordinates.
absl::StatusOr<Matrix> ParseScipyNpz(const NpzReader& archive);

bool HoldsScipyMatrix(const NpzReader& archive);

// Adds the members that scipy.sparse.load_npz reads. `matrix` must outlive the writer.
void AddScipyMatrix(const Matrix& matrix, NpzWriter& archive);

}  // namespace tilegraph::formats
