#include "kernels/format/csr.h"

#include <omp.h>

#include <algorithm>
#include <numeric>
#include <type_traits>
#include <utility>

#include "common/large_vector.h"
#include "common/row_pointers.h"
#include "common/status.h"
#include "kernels/format/counting_sort.h"
#include "kernels/format/if_weighted.h"

namespace tilegraph::kernels {
namespace {

// Below this many entries, waking the other threads costs more than it saves.
constexpr int64_t kParallelEntries = 1 << 16;

absl::Status CheckSizes(int64_t rows, int64_t cols, int64_t entries, const Values& values) {
  if (rows < 0 || cols < 0 || rows > kMaxExtent || cols > kMaxExtent) {
    return Invalid("the shape ", rows, " x ", cols, " is outside 0 to ", kMaxExtent, " a side");
  }
  if (entries > kMaxExtent) {
    return Invalid(entries, " entries are more than the limit of ", kMaxExtent);
  }
  int64_t count = entries;
  IfWeighted(values, [&](const auto& held) { count = std::ssize(held); });
  if (count != entries) return Invalid("there are ", count, " values for ", entries, " entries");
  return absl::OkStatus();
}

template <typename Index>
absl::Status CheckIndices(std::span<const Index> indices, int64_t size, const char* axis) {
  const auto bad = std::ranges::find_if(indices, [&](Index i) { return i < 0 || i >= size; });
  if (bad == indices.end()) return absl::OkStatus();
  return Invalid(axis, " index ", *bad, " of entry ", bad - indices.begin(),
                 " is out of range: there are ", size, " ", axis, "s, numbered from 0");
}

template <typename Index>
std::vector<int32_t> Narrow(std::span<const Index> indices) {
  std::vector<int32_t> narrow;
  ReserveLarge(narrow, indices.size());
  narrow.assign(indices.begin(), indices.end());
  return narrow;
}

// Sorts the columns of each row, and `positions` with them. Empty positions stand for 0, 1, 2...
void SortRows(Csr& matrix, std::vector<int32_t>& positions) {
  const bool parallel = matrix.entries() > kParallelEntries;
  bool sorted = true;
#pragma omp parallel for if (parallel) reduction(&& : sorted)
  for (int32_t row = 0; row < matrix.rows; ++row) {
    sorted = sorted && std::ranges::is_sorted(matrix.Row(row));
  }
  if (sorted) return;
  if (positions.empty()) {
    positions = LargeVector<int32_t>(matrix.entries());
    std::iota(positions.begin(), positions.end(), 0);
  }
  std::vector<int64_t> keys;
#pragma omp parallel for if (parallel) firstprivate(keys) schedule(dynamic, 256)
  for (int32_t row = 0; row < matrix.rows; ++row) {
    keys.clear();
    int32_t i = matrix.offsets[row];
    for (const int32_t column : matrix.Row(row)) {
      keys.push_back(int64_t{column} << 32 | positions[i++]);
    }
    std::ranges::sort(keys);
    i = matrix.offsets[row];
    for (const int64_t key : keys) {
      matrix.columns[i] = static_cast<int32_t>(key >> 32);
      positions[i++] = static_cast<int32_t>(key);
    }
  }
}

// Completes a matrix whose offsets and columns are set, and whose entries came from `positions`.
Csr Finish(Csr matrix, std::vector<int32_t> positions, Values values,
           std::vector<int32_t>* origins) {
  SortRows(matrix, positions);
  if (std::ranges::is_sorted(positions)) positions = {};
  bool ones = false;
  IfWeighted(values, [&]<typename T>(const std::vector<T>& held) {
    ones = std::is_floating_point_v<T> && std::ranges::all_of(held, [](T v) { return v == T{1}; });
  });
  if (!ones) matrix.values = positions.empty() ? std::move(values) : Take(values, positions);
  if (origins != nullptr) *origins = std::move(positions);
  return matrix;
}

// Whether each entry in these columns has its equal across the diagonal.
template <typename Held>
bool HasMirrors(const Csr& matrix, const Held& values, int32_t first_column, int32_t end_column) {
  // Rows are met in ascending order, so each row's mirror images are used up from left to right.
  std::vector<int32_t> next(matrix.offsets.begin() + first_column,
                            matrix.offsets.begin() + end_column);
  for (int32_t row = 0; row < matrix.rows; ++row) {
    const std::span columns = matrix.Row(row);
    int32_t i =
        matrix.offsets[row] + (std::ranges::lower_bound(columns, first_column) - columns.begin());
    for (; i < matrix.offsets[row + 1] && matrix.columns[i] < end_column; ++i) {
      const int32_t column = matrix.columns[i];
      const int32_t mirror = next[column - first_column]++;
      if (mirror == matrix.offsets[column + 1] || matrix.columns[mirror] != row) return false;
      if constexpr (!std::is_same_v<Held, std::monostate>) {
        if (values[mirror] != values[i]) return false;
      }
    }
  }
  return true;
}

}  // namespace

std::optional<DType> TypeOf(const Values& values) {
  using enum DType;
  if (std::holds_alternative<std::monostate>(values)) return std::nullopt;
  return std::array{kFloat32, kFloat64, kComplex64, kComplex128}[values.index() - 1];
}

Values Take(const Values& values, std::span<const int32_t> positions) {
  Values taken;
  IfWeighted(values, [&]<typename T>(const std::vector<T>& held) {
    std::vector<T>& chosen = taken.emplace<std::vector<T>>(LargeVector<T>(positions.size()));
#pragma omp parallel for if (positions.size() > kParallelEntries)
    for (size_t i = 0; i < positions.size(); ++i) chosen[i] = held[positions[i]];
  });
  return taken;
}

CsrView Csr::view() const {
  CsrView view{rows, cols, entries(), offsets.data(), columns.data()};
  IfWeighted(values, [&](const auto& held) { view.values = held.data(); });
  view.value_type = TypeOf(values).value_or(DType::kFloat32);
  return view;
}

int64_t Csr::bytes() const {
  const int64_t value_bytes = binary() ? 0 : SizeOf(*TypeOf(values));
  return 4 * std::ssize(offsets) + (4 + value_bytes) * entries();
}

template <typename Index>
absl::StatusOr<Csr> CsrFromCompressed(int64_t rows, int64_t cols, std::span<const Index> offsets,
                                      std::span<const Index> columns, Values values,
                                      std::vector<int32_t>* origins) {
  TG_RETURN_IF_ERROR(CheckSizes(rows, cols, std::ssize(columns), values));
  TG_RETURN_IF_ERROR(CheckRowPointers(offsets, rows, std::ssize(columns)));
  TG_RETURN_IF_ERROR(CheckIndices(columns, cols, "column"));
  Csr matrix{.rows = static_cast<int32_t>(rows),
             .cols = static_cast<int32_t>(cols),
             .offsets = Narrow(offsets),
             .columns = Narrow(columns)};
  return Finish(std::move(matrix), {}, std::move(values), origins);
}

template <typename Index>
absl::StatusOr<Csr> CsrFromCoordinates(int64_t rows, int64_t cols,
                                       std::span<const Index> row_indices,
                                       std::span<const Index> columns, Values values,
                                       std::vector<int32_t>* origins) {
  TG_RETURN_IF_ERROR(CheckSizes(rows, cols, std::ssize(columns), values));
  if (row_indices.size() != columns.size()) {
    return Invalid("there are ", row_indices.size(), " row indices for ", columns.size(),
                   " column indices");
  }
  TG_RETURN_IF_ERROR(CheckIndices(row_indices, rows, "row"));
  TG_RETURN_IF_ERROR(CheckIndices(columns, cols, "column"));
  Csr matrix{.rows = static_cast<int32_t>(rows),
             .cols = static_cast<int32_t>(cols),
             .columns = LargeVector<int32_t>(columns.size())};
  std::vector<int32_t> positions = LargeVector<int32_t>(columns.size());
  const auto move = [&](int32_t begin, int32_t end, std::span<int32_t> next) {
    for (int32_t i = begin; i < end; ++i) {
      const int32_t place = next[row_indices[i]]++;
      matrix.columns[place] = static_cast<int32_t>(columns[i]);
      positions[place] = i;
    }
  };
  matrix.offsets = CountingSort(row_indices, matrix.rows, move);
  return Finish(std::move(matrix), std::move(positions), std::move(values), origins);
}

template absl::StatusOr<Csr> CsrFromCompressed(int64_t, int64_t, std::span<const int32_t>,
                                               std::span<const int32_t>, Values,
                                               std::vector<int32_t>*);
template absl::StatusOr<Csr> CsrFromCompressed(int64_t, int64_t, std::span<const int64_t>,
                                               std::span<const int64_t>, Values,
                                               std::vector<int32_t>*);
template absl::StatusOr<Csr> CsrFromCoordinates(int64_t, int64_t, std::span<const int32_t>,
                                                std::span<const int32_t>, Values,
                                                std::vector<int32_t>*);
template absl::StatusOr<Csr> CsrFromCoordinates(int64_t, int64_t, std::span<const int64_t>,
                                                std::span<const int64_t>, Values,
                                                std::vector<int32_t>*);

Csr Transpose(const Csr& matrix) {
  Csr result{
      .rows = matrix.cols, .cols = matrix.rows, .columns = LargeVector<int32_t>(matrix.entries())};
  std::vector<int32_t> positions = LargeVector<int32_t>(matrix.binary() ? 0 : matrix.entries());
  const auto move = [&](int32_t begin, int32_t end, std::span<int32_t> next) {
    for (int32_t i = begin, row = 0; i < end; ++i) {
      while (matrix.offsets[row + 1] <= i) ++row;
      const int32_t place = next[matrix.columns[i]]++;
      result.columns[place] = row;
      if (!positions.empty()) positions[place] = i;
    }
  };
  result.offsets = CountingSort<int32_t>(matrix.columns, matrix.cols, move);
  result.values = Take(matrix.values, positions);
  return result;
}

bool IsSymmetric(const Csr& matrix) {
  if (matrix.rows != matrix.cols) return false;
  const int64_t threads = matrix.entries() > kParallelEntries ? omp_get_max_threads() : 1;
  bool symmetric = true;
#pragma omp parallel for num_threads(threads) reduction(&& : symmetric)
  for (int64_t part = 0; part < threads; ++part) {
    const auto mirrored = [&](const auto& values) {
      return HasMirrors(matrix, values, matrix.cols * part / threads,
                        matrix.cols * (part + 1) / threads);
    };
    symmetric = symmetric && std::visit(mirrored, matrix.values);
  }
  return symmetric;
}

}  // namespace tilegraph::kernels
