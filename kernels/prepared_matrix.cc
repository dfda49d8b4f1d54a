#include "kernels/prepared_matrix.h"

#include <utility>

#include "common/status.h"
#include "kernels/cpu/spmm.h"
#include "kernels/plan/layout.h"
#include "kernels/plan/locality.h"
#if TILEGRAPH_CUDA
#include "kernels/cuda/gpu_matrix.h"
#include "kernels/cuda/plain_matrix.h"
#endif

namespace tilegraph::kernels {
namespace {

class CpuMatrix final : public PreparedMatrix {
 public:
  CpuMatrix(std::shared_ptr<const Csr> matrix, std::vector<int32_t> row_order,
            cpu::RowGroups groups)
      : matrix_(std::move(matrix)), row_order_(std::move(row_order)), groups_(std::move(groups)) {}

  absl::Status Spmm(const SpmmArgs& args, const Context& /*context*/) const override {
    cpu::Spmm(matrix_->view(), groups_, args);
    return absl::OkStatus();
  }
  std::string_view KernelFor(const SpmmArgs& /*args*/) const override { return "cpu"; }
  std::span<const int32_t> row_order() const override { return row_order_; }
  MatrixStats stats() const override {
    return {.device_bytes = matrix_->bytes() + groups_.bytes, .reordered = !row_order_.empty()};
  }

 private:
  std::shared_ptr<const Csr> matrix_;
  std::vector<int32_t> row_order_;
  cpu::RowGroups groups_;
};

absl::StatusOr<std::vector<int32_t>> OrderFor(const Csr& matrix, const PrepareOptions& options) {
  if (options.transient) return std::vector<int32_t>();
  if (!options.row_order) return ChooseRowOrder(matrix);
  const std::vector<int32_t>& given = *options.row_order;
  if (given.empty()) return given;
  std::vector<bool> seen(std::min<size_t>(given.size(), matrix.rows));
  for (const int32_t row : given) {
    if (row < 0 || row >= std::ssize(seen) || seen[row]) {
      return Invalid("the row order names row ", row, " twice, or has no such row");
    }
    seen[row] = true;
  }
  return ExtendOrder(given, matrix.rows);
}

}  // namespace

absl::StatusOr<std::unique_ptr<PreparedMatrix>> Prepare(
    std::shared_ptr<const Csr> matrix, [[maybe_unused]] const std::optional<Gpu>& gpu,
    const PrepareOptions& options, [[maybe_unused]] const Context& context) {
  if (IsComplex(matrix->view().value_type)) return Invalid("the kernels take real matrices only");
#if TILEGRAPH_CUDA
  if (gpu && options.plain) return cuda::UploadPlain(*matrix, context);
#endif
  TG_ASSIGN_OR_RETURN(std::vector<int32_t> order, OrderFor(*matrix, options));
  const std::vector<int32_t> rows =
      options.only_rows.empty() ? ExtendOrder(order, matrix->rows) : options.only_rows;
#if TILEGRAPH_CUDA
  if (gpu) {
    const LayoutPlan plan =
        (options.transient ? PlanWithoutTiles : PlanLayout)(*matrix, rows, *gpu);
    return cuda::PrepareForGpu(std::move(matrix), std::move(order), plan, *gpu, context);
  }
#endif
  cpu::RowGroups groups = cpu::GroupRows(*matrix, rows, !options.transient);
  return std::make_unique<CpuMatrix>(std::move(matrix), std::move(order), std::move(groups));
}

int64_t PrepareBytes(const Csr& matrix) {
  // Even an empty row takes a group of words, and their values.
  const int64_t word_bytes = 4 + (matrix.binary() ? 0 : SizeOf(*TypeOf(matrix.values)));
  return word_bytes * (2 * int64_t{matrix.entries()} + 4 * int64_t{matrix.rows}) + (1 << 16);
}

}  // namespace tilegraph::kernels
