#include "server/backend/features.h"

#include <string>
#include <utility>
#include <vector>

#include "server/backend/room.h"
#include "server/backend/run_on.h"

namespace tilegraph::backend {

Features::Features(Device& device, at::Tensor base)
    : device_(device), base_(std::move(base)), rows_(base_.size(0)) {}

Features::Features(const Features& earlier, std::span<const Changes> batches)
    : device_(earlier.device_),
      base_(earlier.base_),
      rows_(earlier.rows_),
      changed_(earlier.changed_) {
  for (const Changes& changes : batches) {
    rows_ += changes.added_rows;
    int32_t index = 0;
    for (const int32_t row : changes.feature_rows) changed_.Edit(row) = {changes.features, index++};
  }
}

void Features::Overwrite(const at::Tensor& out, std::span<const int64_t> positions,
                         std::span<const Row* const> rows) const {
  if (rows.empty()) return;
  std::string packed;
  packed.reserve(rows.size() * row_bytes());
  for (const Row* row : rows) {
    packed.append(static_cast<const char*>(row->batch.const_data_ptr()) + row->index * row_bytes(),
                  row_bytes());
  }
  const int64_t count = std::ssize(rows);
  out.index_copy_(0, device_.Upload(positions.data(), count, at::kLong),
                  device_.Upload(packed.data(), {count, base_.size(1)}, base_.scalar_type()));
}

at::Tensor Features::All() const {
  if (changed_.empty()) return base_;
  return TensorOn(device_, all_, [&] {
    constexpr std::string_view kPurpose = "a copy of the features with their updates";
    base::Reservation room = ReserveOrThrow(device_, rows_ * row_bytes(), kPurpose);
    const base::Reservation uploads =
        ReserveOrThrow(device_, changed_.size() * (row_bytes() + sizeof(int64_t)), kPurpose);
    const at::Tensor all = base_.new_empty({rows_, base_.size(1)});
    all.narrow(0, 0, base_.size(0)).copy_(base_);
    std::vector<int64_t> positions;
    std::vector<const Row*> rows;
    changed_.ForEach([&](int32_t node, const Row& row) {
      positions.push_back(node);
      rows.push_back(&row);
    });
    Overwrite(all, positions, rows);
    return Holding(std::move(room), all);
  });
}

at::Tensor Features::Of(std::span<const int32_t> nodes) const {
  std::vector<int32_t> in_base(nodes.begin(), nodes.end());
  std::vector<int64_t> positions;
  std::vector<const Row*> rows;
  const int64_t count = std::ssize(nodes);
  for (int64_t i = 0; i < count && !changed_.empty(); ++i) {
    if (const Row* row = changed_.Find(nodes[i])) {
      in_base[i] = 0;
      positions.push_back(i);
      rows.push_back(row);
    }
  }
  at::Tensor out = std::ssize(rows) == count
                       ? base_.new_empty({count, base_.size(1)})
                       : base_.index_select(0, device_.Upload(in_base.data(), count, at::kInt));
  Overwrite(out, positions, rows);
  return out;
}

}  // namespace tilegraph::backend
