#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include "absl/strings/str_cat.h"
#include "formats/matrix_market.h"
#include "formats/tables/text.h"

namespace tilegraph::formats {
namespace {

// Appends the lines of the entries from `begin` to `end`, each of which has `numbers` of `values`.
// Files are read as float64, so a float32 is written as the float64 that equals it.
template <typename Real>
void AppendEntries(const Matrix& matrix, std::span<const Real> values, int numbers, int64_t begin,
                   int64_t end, std::string& text) {
  constexpr int kLongestField = 32, kLongestLine = 4 * kLongestField;
  std::array<char, 4096> buffer;  // spares `text` an append for each line
  char* at = buffer.data();
  const auto put = [&](auto number) {
    at = std::to_chars(at, at + kLongestField, number).ptr;
    *at++ = ' ';
  };
  int32_t row = std::ranges::upper_bound(matrix.offsets, begin) - matrix.offsets.begin() - 1;
  for (int64_t entry = begin; entry < end; ++entry) {
    if (matrix.compressed()) {
      while (matrix.offsets[row + 1] <= entry) ++row;
    } else {
      row = matrix.row_indices[entry];
    }
    put(static_cast<uint32_t>(row + 1));
    put(static_cast<uint32_t>(matrix.columns[entry] + 1));
    for (const double value : values.subspan(entry * numbers, numbers)) put(value);
    at[-1] = '\n';
    if (entry + 1 < end && buffer.end() - at >= kLongestLine) continue;
    text.append(buffer.data(), at - buffer.data());
    at = buffer.data();
  }
}

}  // namespace

absl::Status WriteMatrixMarket(std::ostream& out, const Matrix& matrix) {
  const Array values = matrix.values.value_or(Array());
  const int numbers = !matrix.values ? 0 : IsComplex(values.dtype) ? 2 : 1;
  const bool single = values.dtype == DType::kFloat32 || values.dtype == DType::kComplex64;
  out << absl::StrCat("%%MatrixMarket matrix coordinate ",
                      std::array{"pattern", "real", "complex"}[numbers], " general\n", matrix.rows,
                      " ", matrix.cols, " ", matrix.entries(), "\n");
  WriteParts(out, matrix.entries(), 2 + numbers, [&](int64_t begin, int64_t end, auto& text) {
    single ? AppendEntries(matrix, values.elements<float>(), numbers, begin, end, text)
           : AppendEntries(matrix, values.elements<double>(), numbers, begin, end, text);
  });
  return absl::OkStatus();
}

}  // namespace tilegraph::formats
