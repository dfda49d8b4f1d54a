#include "server/engine/graph_contents.h"

#include <algorithm>
#include <numeric>

#include "common/status.h"
#include "server/engine/forward.h"
#include "server/engine/operands.h"

namespace tilegraph::engine {
namespace {

constexpr int32_t kLargestPicture = 256;

// The cell that each of `count` indices falls in, when those of `order` come first in that order.
std::vector<uint8_t> Cells(int32_t count, int32_t cells, std::span<const int32_t> order) {
  std::vector<uint8_t> cell_of(count);
  for (int64_t position = 0; position < count; ++position) {
    cell_of[position < std::ssize(order) ? order[position] : position] = position * cells / count;
  }
  return cell_of;
}

Dense Draw(const kernels::Csr& matrix, int32_t size, std::span<const int32_t> row_order) {
  const int32_t height = std::min(size, matrix.rows), width = std::min(size, matrix.cols);
  const auto row_cells = Cells(matrix.rows, height, row_order);
  const auto column_cells =
      Cells(matrix.cols, width, matrix.rows == matrix.cols ? row_order : row_order.first(0));
  std::vector<int64_t> counts(height * width);
  for (int32_t row = 0; row < matrix.rows; ++row) {
    for (const int32_t col : matrix.Row(row)) ++counts[row_cells[row] * width + column_cells[col]];
  }
  return DenseFromElements(counts.data(), {height, width}, at::kLong);
}

}  // namespace

RowLengths SummarizeRows(const backend::Graph& matrix) {
  if (matrix.rows() == 0) return {};
  std::vector<int32_t> lengths(matrix.rows());
  for (int32_t row = 0; row < matrix.rows(); ++row) lengths[row] = matrix.RowLength(row);
  const auto percentile = [&](int64_t percent) {  // by nearest rank
    const auto nth = lengths.begin() + (std::ssize(lengths) * percent + 99) / 100 - 1;
    std::ranges::nth_element(lengths, nth);
    return *nth;
  };
  return {.min = std::ranges::min(lengths),
          .median = percentile(50),
          .p99 = percentile(99),
          .max = std::ranges::max(lengths),
          .mean = static_cast<double>(matrix.entries()) / matrix.rows(),
          .empty_rows = std::ranges::count(lengths, 0)};
}

absl::StatusOr<Pictures> DrawMatrix(const backend::Graph& matrix, int32_t size) {
  if (size < 1 || size > kLargestPicture) {
    return Invalid("a picture has 1 to ", kLargestPicture, " cells a side, not ", size);
  }
  const std::shared_ptr<const kernels::Csr> csr = matrix.HostMatrix();
  const std::span<const int32_t> order = matrix.base()->row_order();
  return Pictures{Draw(*csr, size, {}), order.empty() ? Dense() : Draw(*csr, size, order)};
}

CsrArrays ExportMatrix(const backend::Graph& matrix) {
  const std::shared_ptr<const kernels::Csr> csr = matrix.HostMatrix();
  const kernels::CsrView view = csr->view();
  CsrArrays arrays{DenseSharing(csr, view.offsets, int64_t{view.rows} + 1, at::kInt),
                   DenseSharing(csr, view.columns, view.entries, at::kInt)};
  if (!csr->binary()) {
    arrays.values =
        DenseSharing(csr, view.values, view.entries, backend::TorchType(view.value_type));
  }
  return arrays;
}

absl::StatusOr<Dense> ExportFeatures(Call& call, const store::GraphVersion& graph) {
  const backend::Graph& nodes = *graph.graph;
  if (nodes.feature_width() == 0) return Dense();
  const int64_t bytes = nodes.rows() * nodes.feature_row_bytes();
  const std::vector<int32_t> listed = RowsInListedOrder(graph.nodes);
  return Compute(call, graph.device(), listed.empty() ? 0 : bytes,
                 [&] { return listed.empty() ? nodes.AllFeatures() : nodes.FeaturesOf(listed); });
}

}  // namespace tilegraph::engine
