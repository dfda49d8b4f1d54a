#include "formats/arrays/matrix.h"

#include <algorithm>
#include <numeric>

#include "common/large_vector.h"
#include "common/status.h"

namespace tilegraph::formats {
namespace {

// In any type, by its bits. The sign of a float does not count.
bool IsZero(const Array& array, int64_t index) {
  const int width = SizeOf(array.dtype);
  const int part = IsComplex(array.dtype) ? width / 2 : width;
  for (int i = 0; i < width; ++i) {
    const bool has_sign = !IsInteger(array.dtype) && i % part == part - 1;
    if (array.data.data()[index * width + i] & (has_sign ? 0x7f : 0xff)) return false;
  }
  return true;
}

template <typename T>
bool AllOnes(const Array& array) {
  return array.dtype == DTypeOf<T>() &&
         std::ranges::all_of(array.elements<T>(), [](T value) { return value == 1; });
}

}  // namespace

std::vector<int32_t> RowIndicesOf(const Matrix& matrix) {
  if (!matrix.compressed()) return matrix.row_indices;
  // Marks where each row begins, and carries the marks forward. No branch depends on a row's
  // length.
  std::vector<int32_t> rows = LargeVector<int32_t>(matrix.entries() + 1);
  for (int32_t row = 1; row < matrix.rows; ++row) ++rows[matrix.offsets[row]];
  rows.pop_back();
  std::partial_sum(rows.begin(), rows.end(), rows.begin());
  return rows;
}

Matrix ToCoordinates(Matrix matrix) {
  if (!matrix.compressed()) return matrix;
  matrix.row_indices = RowIndicesOf(matrix);
  matrix.offsets = {};
  return matrix;
}

Matrix Transpose(Matrix matrix) {
  matrix = ToCoordinates(std::move(matrix));
  std::swap(matrix.rows, matrix.cols);
  std::swap(matrix.row_indices, matrix.columns);
  return matrix;
}

absl::StatusOr<std::optional<Array>> ToMatrixValues(const Array& array) {
  Array values = array;
  if (array.dtype < DType::kFloat32) {
    TG_ASSIGN_OR_RETURN(values, Convert<double>(array));
    const auto fits_float = [](double value) { return static_cast<float>(value) == value; };
    if (!IsInteger(array.dtype) || std::ranges::all_of(values.elements<double>(), fits_float)) {
      TG_ASSIGN_OR_RETURN(values, Convert<float>(values));
    }
  }
  if (AllOnes<float>(values) || AllOnes<double>(values)) return std::nullopt;
  values.shape = {values.size()};
  return values;
}

absl::Status CheckExtent(int64_t count, std::string_view what) {
  if (count >= 0 && count <= kMaxExtent) return absl::OkStatus();
  return Invalid("the number of ", what, " is ", count, "; it must be from 0 to ", kMaxExtent);
}

absl::StatusOr<Matrix> FromDense(const Array& dense) {
  TG_RETURN_IF_ERROR(CheckExtent(dense.shape[0], "rows"));
  TG_RETURN_IF_ERROR(CheckExtent(dense.shape[1], "columns"));
  TG_RETURN_IF_ERROR(CheckExtent(dense.size(), "cells"));
  Matrix matrix{.rows = static_cast<int32_t>(dense.shape[0]),
                .cols = static_cast<int32_t>(dense.shape[1])};
  std::vector<int32_t> cells;
  for (int32_t cell = 0; cell < dense.size(); ++cell) {
    if (IsZero(dense, cell)) continue;
    cells.push_back(cell);
    matrix.row_indices.push_back(cell / matrix.cols);
    matrix.columns.push_back(cell % matrix.cols);
  }
  const Array flat{dense.dtype, {dense.size()}, dense.data};
  TG_ASSIGN_OR_RETURN(matrix.values, ToMatrixValues(TakeRows(flat, cells)));
  return matrix;
}

Matrix DropZeros(Matrix matrix) {
  if (!matrix.values) return matrix;
  matrix = ToCoordinates(std::move(matrix));
  std::vector<int32_t> kept;
  for (int32_t entry = 0; entry < matrix.entries(); ++entry) {
    if (IsZero(*matrix.values, entry)) continue;
    matrix.row_indices[kept.size()] = matrix.row_indices[entry];
    matrix.columns[kept.size()] = matrix.columns[entry];
    kept.push_back(entry);
  }
  matrix.row_indices.resize(kept.size());
  matrix.columns.resize(kept.size());
  matrix.values = TakeRows(*matrix.values, kept);
  return matrix;
}

}  // namespace tilegraph::formats
