#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

// The small problem that Lanczos' method leaves to the host. It goes inside Device::Run.
namespace tilegraph::backend {

// The eigenpairs of a Projection, largest first.
struct RitzPairs {
  std::vector<double> values;
  std::vector<double> couplings;  // to the next basis vector; their magnitudes are the residuals
  at::Tensor weights;             // on the host: row i makes pair i of the basis vectors
};

// A symmetric matrix as seen from some orthonormal vectors, and their couplings to the next one.
class Projection {
 public:
  // Of no vectors yet.
  explicit Projection(int32_t capacity);

  int32_t size() const { return size_; }
  // How many of the vectors the last restart left.
  int32_t kept() const { return kept_; }

  // Takes in the next vector: `alpha` on the diagonal, and `beta` to the vector after it.
  void Append(double alpha, double beta);

  RitzPairs Solve() const;

  // The first `keep` of its pairs become the vectors. The next one stays the next.
  void Restart(const RitzPairs& pairs, int32_t keep);

 private:
  double& At(int32_t row, int32_t column) const;

  at::Tensor lower_;  // the lower triangle, with a last row for the next vector
  int32_t size_ = 0;
  int32_t kept_ = 0;
};

}  // namespace tilegraph::backend
