#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "common/extent.h"
#include "kernels/format/dtype.h"

namespace tilegraph::kernels {

// One value per entry, or none for a binary matrix, whose entries are all 1.
using Values = std::variant<std::monostate, std::vector<float>, std::vector<double>,
                            std::vector<std::complex<float>>, std::vector<std::complex<double>>>;

// Empty for a binary matrix.
std::optional<DType> TypeOf(const Values& values);

// values[positions[0]], values[positions[1]], ...
Values Take(const Values& values, std::span<const int32_t> positions);

// Borrowed CSR arrays, in host or device memory.
struct CsrView {
  int32_t rows = 0;
  int32_t cols = 0;
  int32_t entries = 0;
  const int32_t* offsets = nullptr;
  const int32_t* columns = nullptr;
  const void* values = nullptr;  // null for a binary matrix
  DType value_type = DType::kFloat32;
};

// A sparse matrix in host memory. The edge `source target` is the entry (target, source).
// Columns ascend within a row. A repeated edge stays a separate entry, in the order of the input.
struct Csr {
  int32_t rows = 0;
  int32_t cols = 0;
  std::vector<int32_t> offsets = {0};
  std::vector<int32_t> columns;
  Values values;

  int32_t entries() const { return offsets.back(); }
  bool binary() const { return std::holds_alternative<std::monostate>(values); }
  std::span<const int32_t> Row(int32_t row) const {
    return {columns.data() + offsets[row], columns.data() + offsets[row + 1]};
  }
  CsrView view() const;
  int64_t bytes() const;
};

// Both builders check their input and name the first bad value. They sort each row, and drop real
// values that are all 1. Index is int32_t or int64_t. If `origins` is given, it receives each
// entry's position in the input, or is left empty when the input was already in order.
template <typename Index>
absl::StatusOr<Csr> CsrFromCompressed(int64_t rows, int64_t cols, std::span<const Index> offsets,
                                      std::span<const Index> columns, Values values,
                                      std::vector<int32_t>* origins = nullptr);
template <typename Index>
absl::StatusOr<Csr> CsrFromCoordinates(int64_t rows, int64_t cols,
                                       std::span<const Index> row_indices,
                                       std::span<const Index> columns, Values values,
                                       std::vector<int32_t>* origins = nullptr);

Csr Transpose(const Csr& matrix);

// Whether the matrix equals its transpose, entry for entry.
bool IsSymmetric(const Csr& matrix);

}  // namespace tilegraph::kernels
