#include "server/backend/projection.h"

#include <ATen/ops/linalg_eigh.h>
#include <ATen/ops/zeros.h>

namespace tilegraph::backend {

Projection::Projection(int32_t capacity)
    : lower_(at::zeros({capacity + 1, capacity}, at::kDouble)) {}

double& Projection::At(int32_t row, int32_t column) const {
  return lower_.data_ptr<double>()[row * lower_.size(1) + column];
}

void Projection::Append(double alpha, double beta) {
  At(size_, size_) = alpha;
  At(size_ + 1, size_) = beta;
  ++size_;
}

RitzPairs Projection::Solve() const {
  const auto [values, vectors] =
      at::linalg_eigh(lower_.narrow(0, 0, size_).narrow(1, 0, size_), "L");
  RitzPairs pairs{.weights = vectors.t().flip(0)};
  const auto weights = pairs.weights.accessor<double, 2>();
  for (int32_t i = 0; i < size_; ++i) {
    pairs.values.push_back(values.const_data_ptr<double>()[size_ - 1 - i]);
    pairs.couplings.push_back(At(size_, size_ - 1) * weights[i][size_ - 1]);
  }
  return pairs;
}

void Projection::Restart(const RitzPairs& pairs, int32_t keep) {
  lower_.zero_();
  for (int32_t i = 0; i < keep; ++i) {
    At(i, i) = pairs.values[i];
    At(keep, i) = pairs.couplings[i];
  }
  size_ = kept_ = keep;
}

}  // namespace tilegraph::backend
