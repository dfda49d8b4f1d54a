#include "kernels/format/product_rows.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <functional>
#include <numeric>
#include <type_traits>

#include "kernels/format/if_weighted.h"

namespace tilegraph::kernels {
namespace {

constexpr int32_t kParallelEntries = 1 << 16;
// A block takes seconds at most, so that a caller who gives up is noticed.
constexpr int64_t kBlockTerms = int64_t{1} << 31;

template <typename T>
double SizeForRanking(T value) {
  double size = 0;
  if constexpr (std::is_floating_point_v<T>) {
    size = value;
  } else {
    size = std::abs(std::complex<double>(value));
  }
  return std::isnan(size) ? INFINITY : size;
}

// Moves the entries that `keep` accepts to the front, and returns their number.
template <typename T, typename Keep>
int32_t Compact(int32_t* columns, T* values, int32_t length, Keep keep) {
  int32_t kept = 0;
  for (int32_t i = 0; i < length; ++i) {
    if (!keep(columns[i], values[i])) continue;
    columns[kept] = columns[i];
    values[kept++] = values[i];
  }
  return kept;
}

// As Compact, for the k largest. `sizes` is scratch.
template <typename T>
int32_t KeepLargest(int32_t* columns, T* values, int32_t length, int32_t k,
                    std::vector<double>& sizes) {
  sizes.resize(length);
  std::transform(values, values + length, sizes.begin(), SizeForRanking<T>);
  std::ranges::nth_element(sizes, sizes.begin() + k - 1, std::greater());
  const double least = sizes[k - 1];
  int64_t ties = std::count(sizes.begin(), sizes.begin() + k, least);
  return Compact(columns, values, length, [&](int32_t /*column*/, T value) {
    const double size = SizeForRanking(value);
    return size > least || (size == least && ties-- > 0);
  });
}

}  // namespace

std::vector<int64_t> CountTerms(const Csr& a, const Csr& b) {
  std::vector<int64_t> terms(a.rows);
#pragma omp parallel for schedule(dynamic, 256) if (a.entries() > kParallelEntries)
  for (int32_t row = 0; row < a.rows; ++row) {
    int64_t sum = 0;
    for (const int32_t inner : a.Row(row)) sum += std::ssize(b.Row(inner));
    terms[row] = sum;
  }
  return terms;
}

std::vector<RowBlock> CutIntoBlocks(std::span<const int64_t> terms,
                                    std::span<const int32_t> lengths, int64_t most_entries) {
  std::vector<RowBlock> blocks;
  for (int32_t row = 0; row < std::ssize(terms);) {
    RowBlock block{.first = row};
    for (int64_t entries = 0; row < std::ssize(terms); ++row, ++block.rows) {
      entries += lengths.empty() ? 0 : lengths[row];
      if (block.rows > 0 && (entries > most_entries || block.terms + terms[row] > kBlockTerms)) {
        break;
      }
      block.terms += terms[row];
      block.most_terms = std::max(block.most_terms, terms[row]);
    }
    blocks.push_back(block);
  }
  return blocks;
}

void AppendSelected(std::span<const int32_t> offsets, int32_t* columns, void* values,
                    const Selection& selection, Csr& matrix) {
  const int32_t rows = std::ssize(offsets) - 1;
  IfWeighted(matrix.values, [&]<typename T>(std::vector<T>& appended) {
    std::vector<int32_t> kept(rows);
#pragma omp parallel if (offsets.back() > kParallelEntries)
    {
      std::vector<double> sizes;
#pragma omp for schedule(dynamic, 16)
      for (int32_t i = 0; i < rows; ++i) {
        int32_t* row_columns = columns + offsets[i];
        T* row_values = static_cast<T*>(values) + offsets[i];
        const int32_t dropped = selection.drop_diagonal ? matrix.rows + i : -1;
        kept[i] =
            Compact(row_columns, row_values, offsets[i + 1] - offsets[i],
                    [&](int32_t column, T value) { return column != dropped && value != T(); });
        if (selection.top_k > 0 && kept[i] > selection.top_k) {
          kept[i] = KeepLargest(row_columns, row_values, kept[i], selection.top_k, sizes);
        }
      }
    }
    for (int32_t i = 0; i < rows; ++i) {
      const int32_t* row_columns = columns + offsets[i];
      const T* row_values = static_cast<const T*>(values) + offsets[i];
      matrix.columns.insert(matrix.columns.end(), row_columns, row_columns + kept[i]);
      appended.insert(appended.end(), row_values, row_values + kept[i]);
      matrix.offsets.push_back(std::ssize(matrix.columns));
    }
  });
  matrix.rows += rows;
}

}  // namespace tilegraph::kernels
