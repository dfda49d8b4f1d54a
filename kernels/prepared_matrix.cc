#include "kernels/prepared_matrix.h"

#include <utility>

#include "common/status.h"
#include "kernels/cpu/spmm.h"

namespace tilegraph::kernels {
namespace {

class CpuMatrix final : public PreparedMatrix {
 public:
  CpuMatrix(std::shared_ptr<const Csr> matrix, std::vector<int32_t> row_order)
      : matrix_(std::move(matrix)), row_order_(std::move(row_order)) {}

  absl::Status Spmm(const SpmmArgs& args, const Context& /*context*/) const override {
    cpu::Spmm(matrix_->view(), row_order_, args);
    return absl::OkStatus();
  }
  std::string_view KernelFor(const SpmmArgs& /*args*/) const override { return "cpu"; }
  std::span<const int32_t> row_order() const override { return row_order_; }
  MatrixStats stats() const override {
    return {.device_bytes = matrix_->bytes(), .reordered = !row_order_.empty()};
  }

 private:
  std::shared_ptr<const Csr> matrix_;
  std::vector<int32_t> row_order_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PreparedMatrix>> Prepare(std::shared_ptr<const Csr> matrix,
                                                        const std::optional<Gpu>& /*gpu*/,
                                                        const PrepareOptions& /*options*/,
                                                        const Context& /*context*/) {
  return std::make_unique<CpuMatrix>(std::move(matrix), std::vector<int32_t>());
}

int64_t PrepareBytes(const Csr& matrix) { return 2 * matrix.bytes() + (1 << 16); }

}  // namespace tilegraph::kernels
