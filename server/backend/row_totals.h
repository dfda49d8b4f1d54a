#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "kernels/format/spgemm_args.h"
#include "server/backend/device.h"

namespace tilegraph::backend {

// An amount for each row, kept on a device as running totals. Use it inside Device::Run.
class RowTotals {
 public:
  RowTotals(Device& device, int32_t rows);

  // int64 [rows + 1]: what the rows before each have.
  const at::Tensor& offsets() const { return offsets_; }
  // The offsets that follow each of the block's rows.
  at::Tensor Ends(kernels::RowBlock block) const;
  // Turns the block's Ends, which hold its rows' own amounts, into totals. Blocks come in order.
  void AddUp(kernels::RowBlock block);

  // These see the rows that were added up.
  int64_t total() const { return total_; }
  int64_t Before(int32_t row) const;
  int64_t Largest() const;
  // The rows from `first` on that have at most `most` together; at least one.
  kernels::RowBlock BlockFrom(int32_t first, int64_t most) const;

 private:
  int64_t Read(int32_t row) const;

  Device& device_;
  at::Tensor offsets_;
  int32_t rows_ = 0;  // that were added up
  int64_t total_ = 0;
};

}  // namespace tilegraph::backend
