#include "kernels/format/csr.h"

#include <algorithm>
#include <numeric>
#include <type_traits>
#include <utility>

#include "common/status.h"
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
absl::Status CheckOffsets(std::span<const Index> offsets, int64_t rows, int64_t entries) {
  const char* hint = std::ssize(offsets) == entries
                         ? "; there is one per entry, so are these COO row indices?"
                         : "";
  if (std::ssize(offsets) != rows + 1) {
    return Invalid(rows, " rows need ", rows + 1, " CSR row pointers, not ", offsets.size(), hint);
  }
  if (const auto fall = std::ranges::is_sorted_until(offsets); fall != offsets.end()) {
    return Invalid("the row pointers fall from ", *(fall - 1), " to ", *fall, " at position ",
                   fall - offsets.begin(), hint);
  }
  if (offsets.front() != 0 || offsets.back() != entries) {
    return Invalid("the row pointers must run from 0 to the number of entries, ", entries,
                   ", but run from ", offsets.front(), " to ", offsets.back(), hint);
  }
  return absl::OkStatus();
}

// A stable counting sort: fills `offsets` and returns the positions of `keys`, grouped by key.
template <typename Index>
std::vector<int32_t> GroupBy(std::span<const Index> keys, int32_t groups,
                             std::vector<int32_t>& offsets) {
  offsets.assign(groups + 1, 0);
  for (const Index key : keys) ++offsets[key + 1];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  std::vector<int32_t> next(offsets), positions(keys.size());
  for (int32_t i = 0; i < std::ssize(keys); ++i) positions[next[keys[i]]++] = i;
  return positions;
}

template <typename Out, typename In>
std::vector<Out> Select(std::span<const In> from, std::span<const int32_t> positions) {
  std::vector<Out> selected(positions.size());
#pragma omp parallel for if (positions.size() > kParallelEntries)
  for (size_t i = 0; i < positions.size(); ++i) selected[i] = static_cast<Out>(from[positions[i]]);
  return selected;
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
    positions.resize(matrix.entries());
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

}  // namespace

std::optional<DType> TypeOf(const Values& values) {
  using enum DType;
  if (std::holds_alternative<std::monostate>(values)) return std::nullopt;
  return std::array{kFloat32, kFloat64, kComplex64, kComplex128}[values.index() - 1];
}

Values Take(const Values& values, std::span<const int32_t> positions) {
  Values taken;
  IfWeighted(values, [&]<typename T>(const std::vector<T>& held) {
    taken = Select<T>(std::span(held), positions);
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
  TG_RETURN_IF_ERROR(CheckOffsets(offsets, rows, std::ssize(columns)));
  TG_RETURN_IF_ERROR(CheckIndices(columns, cols, "column"));
  Csr matrix{.rows = static_cast<int32_t>(rows),
             .cols = static_cast<int32_t>(cols),
             .offsets = std::vector<int32_t>(offsets.begin(), offsets.end()),
             .columns = std::vector<int32_t>(columns.begin(), columns.end())};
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
  Csr matrix{.rows = static_cast<int32_t>(rows), .cols = static_cast<int32_t>(cols)};
  std::vector<int32_t> positions = GroupBy(row_indices, matrix.rows, matrix.offsets);
  matrix.columns = Select<int32_t>(columns, positions);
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
  std::vector<int32_t> row_of(matrix.entries());
  for (int32_t row = 0; row < matrix.rows; ++row) {
    std::fill(row_of.begin() + matrix.offsets[row], row_of.begin() + matrix.offsets[row + 1], row);
  }
  Csr result{.rows = matrix.cols, .cols = matrix.rows};
  const auto positions = GroupBy<int32_t>(matrix.columns, result.rows, result.offsets);
  result.columns = Select<int32_t, int32_t>(row_of, positions);
  result.values = Take(matrix.values, positions);
  return result;
}

bool IsSymmetric(const Csr& matrix) {
  if (matrix.rows != matrix.cols) return false;
  // Rows are met in ascending order, so each row's mirror images are used up from left to right.
  std::vector<int32_t> next(matrix.offsets);
  return std::visit(
      [&]<typename Held>(const Held& values) {
        for (int32_t row = 0; row < matrix.rows; ++row) {
          for (int32_t i = matrix.offsets[row]; i < matrix.offsets[row + 1]; ++i) {
            const int32_t column = matrix.columns[i];
            const int32_t mirror = next[column]++;
            if (mirror == matrix.offsets[column + 1] || matrix.columns[mirror] != row) return false;
            if constexpr (!std::is_same_v<Held, std::monostate>) {
              if (values[mirror] != values[i]) return false;
            }
          }
        }
        return true;
      },
      matrix.values);
}

}  // namespace tilegraph::kernels
