#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <span>

#include "server/backend/changes.h"
#include "server/backend/device.h"
#include "server/backend/lazy.h"
#include "server/backend/persistent_map.h"

namespace tilegraph::backend {

// Node features: a tensor on the device, and the rows set since, which wait in host memory.
class Features {
 public:
  Features(Device& device, at::Tensor base);
  Features(const Features& earlier, std::span<const Changes> batches);

  const at::Tensor& base() const { return base_; }
  int64_t changed_rows() const { return changed_.size(); }
  int64_t row_bytes() const { return base_.size(1) * base_.element_size(); }

  // With changed rows it is a copy, which holds its own room in the device's budget.
  at::Tensor All() const;
  at::Tensor Of(std::span<const int32_t> nodes) const;

 private:
  struct Row {
    at::Tensor batch;
    int32_t index = 0;
  };

  // Copies rows[i] to out[positions[i]].
  void Overwrite(const at::Tensor& out, std::span<const int64_t> positions,
                 std::span<const Row* const> rows) const;

  Device& device_;
  at::Tensor base_;
  int64_t rows_;
  PersistentMap<Row> changed_;
  Lazy<at::Tensor> all_;
};

}  // namespace tilegraph::backend
