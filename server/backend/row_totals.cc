#include "server/backend/row_totals.h"

#include <ATen/ops/searchsorted.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

namespace tilegraph::backend {

using kernels::RowBlock;

RowTotals::RowTotals(Device& device, int32_t rows)
    : device_(device),
      offsets_(at::zeros({rows + 1}, at::dtype(at::kLong).device(device.torch_device()))) {}

at::Tensor RowTotals::Ends(RowBlock block) const {
  return offsets_.slice(0, block.first + 1, block.end + 1);
}

void RowTotals::AddUp(RowBlock block) {
  offsets_.slice(0, block.first, block.end + 1).cumsum_(0);
  rows_ = block.end;
  total_ = Read(block.end);
}

int64_t RowTotals::Before(int32_t row) const {
  if (row == 0) return 0;
  return row == rows_ ? total_ : Read(row);
}

int64_t RowTotals::Largest() const {
  return offsets_.slice(0, 0, rows_ + 1).diff().max().item<int64_t>();
}

RowBlock RowTotals::BlockFrom(int32_t first, int64_t most) const {
  const int64_t bound = Before(first) + most;
  if (total_ <= bound) return {first, rows_};
  const at::Tensor within =
      at::searchsorted(offsets_.slice(0, 0, rows_), bound, /*out_int32=*/true, /*right=*/true);
  return {first, std::max(first + 1, within.item<int32_t>() - 1)};
}

int64_t RowTotals::Read(int32_t row) const {
  int64_t value = 0;
  device_.CopyOut(&value, offsets_.const_data_ptr<int64_t>() + row, sizeof(value));
  return value;
}

}  // namespace tilegraph::backend
