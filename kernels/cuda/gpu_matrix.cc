#include "kernels/cuda/gpu_matrix.h"

#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <utility>

#include "common/status.h"
#include "kernels/cuda/device_layout.h"
#include "kernels/plan/locality.h"

namespace tilegraph::kernels::cuda {
namespace {

class GpuMatrix final : public PreparedMatrix {
 public:
  GpuMatrix(std::shared_ptr<const Csr> matrix, std::vector<int32_t> row_order, Gpu gpu,
            DeviceLayout layout)
      : matrix_(std::move(matrix)),
        row_order_(std::move(row_order)),
        gpu_(std::move(gpu)),
        layout_(std::move(layout)) {}

  absl::Status Spmm(const SpmmArgs& args, const Context& context) const override {
    if (!HasTiles() || OnTiles(args)) return layout_.Multiply(args, gpu_, context);
    TG_ASSIGN_OR_RETURN(const DeviceLayout* untiled, Untiled(context));
    return untiled->Multiply(args, gpu_, context);
  }

  std::string_view KernelFor(const SpmmArgs& args) const override {
    constexpr std::array kNames = {"tile-volta", "tile-turing", "tile-ampere", "tile-hopper"};
    return OnTiles(args) ? kNames[static_cast<size_t>(gpu_.family)] : "gather";
  }

  std::span<const int32_t> row_order() const override { return row_order_; }

  MatrixStats stats() const override {
    return {.device_bytes = layout_.bytes() + untiled_bytes_,
            .tiled_entries = layout_.summary().tiled_entries,
            .tile_density =
                HasTiles() ? 1.0 * layout_.summary().tiled_entries / layout_.tile_cells() : 0,
            .reordered = !row_order_.empty()};
  }

 private:
  bool HasTiles() const { return layout_.summary().tiled_entries > 0; }
  bool OnTiles(const SpmmArgs& args) const {
    return HasTiles() && UsesTiles(layout_.summary(), args, gpu_.family);
  }

  // For the products that do not suit tiles. Most graphs never meet one, so it is built late.
  absl::StatusOr<const DeviceLayout*> Untiled(const Context& context) const {
    const std::scoped_lock lock(untiled_mutex_);
    if (!untiled_) {
      const auto plan = PlanWithoutTiles(*matrix_, ExtendOrder(row_order_, matrix_->rows), gpu_);
      TG_ASSIGN_OR_RETURN(untiled_, DeviceLayout::Build(*matrix_, plan, context));
      untiled_bytes_ = untiled_->bytes();
    }
    return &*untiled_;
  }

  const std::shared_ptr<const Csr> matrix_;
  const std::vector<int32_t> row_order_;
  const Gpu gpu_;
  const DeviceLayout layout_;
  mutable std::mutex untiled_mutex_;
  mutable std::optional<DeviceLayout> untiled_;
  mutable std::atomic<int64_t> untiled_bytes_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PreparedMatrix>> PrepareForGpu(std::shared_ptr<const Csr> matrix,
                                                              std::vector<int32_t> row_order,
                                                              const LayoutPlan& plan,
                                                              const Gpu& gpu,
                                                              const Context& context) {
  // A store names a row or a partial in one 32-bit word.
  if (int64_t{matrix->rows} + matrix->entries() / 2 > kMaxExtent) {
    return Invalid(matrix->rows, " rows with ", matrix->entries(),
                   " entries are too many for a GPU: ",
                   "the rows and half the entries may add up to ", kMaxExtent);
  }
  TG_ASSIGN_OR_RETURN(DeviceLayout layout, DeviceLayout::Build(*matrix, plan, context));
  return std::make_unique<GpuMatrix>(std::move(matrix), std::move(row_order), gpu,
                                     std::move(layout));
}

}  // namespace tilegraph::kernels::cuda
