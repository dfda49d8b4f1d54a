#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "common/extent.h"
#include "formats/arrays/array.h"

namespace tilegraph::formats {

// A sparse matrix as CSR or as coordinates. Entries may be unsorted and may repeat. The readers
// return only matrices whose offsets and indices are in range.
struct Matrix {
  int32_t rows = 0;
  int32_t cols = 0;
  std::vector<int32_t> offsets;      // CSR: rows + 1 of them. Coordinates: none
  std::vector<int32_t> row_indices;  // coordinates: one per entry. CSR: none
  std::vector<int32_t> columns;      // one per entry
  // [entries] of float32, float64, complex64 or complex128. Absent when every entry is 1.
  std::optional<Array> values;

  bool compressed() const { return !offsets.empty(); }
  int64_t entries() const { return std::ssize(columns); }
};

// The row of each entry.
std::vector<int32_t> RowIndicesOf(const Matrix& matrix);

// These two keep the order of the entries.
Matrix ToCoordinates(Matrix matrix);
Matrix Transpose(Matrix matrix);

// An array of any type as Matrix::values: in the narrowest of its four types that loses nothing.
// Floats of 32 bits or more keep their type.
absl::StatusOr<std::optional<Array>> ToMatrixValues(const Array& array);

// Refuses a count outside 0..kMaxExtent. `what` is a plural: "rows".
absl::Status CheckExtent(int64_t count, std::string_view what);

// The nonzero cells of a two-dimensional array.
absl::StatusOr<Matrix> FromDense(const Array& dense);

// Leaves out the entries whose value is zero.
Matrix DropZeros(Matrix matrix);

}  // namespace tilegraph::formats
