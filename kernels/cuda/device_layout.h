#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/cuda/product.h"
#include "kernels/format/context.h"
#include "kernels/plan/layout.h"

namespace tilegraph::kernels::cuda {

// One layout of a matrix in device memory, and the launches that multiply it.
class DeviceLayout {
 public:
  // Returns once the layout is on the device.
  static absl::StatusOr<DeviceLayout> Build(const Csr& matrix, const LayoutPlan& plan,
                                            const Context& context);

  absl::Status Multiply(const SpmmArgs& args, const Gpu& gpu, const Context& context) const;

  const LayoutSummary& summary() const { return summary_; }
  int64_t bytes() const { return bytes_; }
  int64_t tile_cells() const { return tile_cells_; }

 private:
  // A Schedule on the device.
  struct Tasks {
    DeviceTiles tiles{};
    const SplitRow* split_rows = nullptr;
    int32_t split_row_count = 0;
    int32_t partials = 0;
    int32_t most_partials = 0;  // of one row
  };

  std::shared_ptr<void> memory_;
  int64_t bytes_ = 0;
  int64_t tile_cells_ = 0;
  LayoutSummary summary_;
  std::vector<Tasks> schedules_;
  DeviceProgram program_{};
};

}  // namespace tilegraph::kernels::cuda
