#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "kernels/prepared_matrix.h"

namespace tilegraph::bench {

struct Measurement {
  double time_us = 0;
  std::optional<double> cusparse_us;
  double rel_error = 0;  // against float64
};

// The device that products are timed on.
class Rig {
 public:
  virtual ~Rig() = default;
  virtual kernels::Context context() const = 0;

  // Times `prepared`, which was made from `matrix`, on random X.
  virtual absl::StatusOr<Measurement> Measure(const std::shared_ptr<const kernels::Csr>& matrix,
                                              const kernels::PreparedMatrix& prepared,
                                              kernels::DType type, int32_t width) = 0;
};

std::unique_ptr<Rig> MakeCpuRig();
std::unique_ptr<Rig> MakeGpuRig(const kernels::Gpu& gpu);  // only in a build with CUDA

}  // namespace tilegraph::bench
