#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/prepared_matrix.h"

namespace tilegraph::bench {

// A row-major matrix in device memory.
struct Dense {
  kernels::DType type;
  int64_t rows;
  int32_t width;
  std::shared_ptr<void> data;
};

// Memory, random inputs and timing on the current GPU.
class GpuBench {
 public:
  explicit GpuBench(const kernels::Gpu& gpu);

  // Keeps freed blocks for the next product, as libtorch's allocator does in the server.
  const kernels::Context& context() const { return context_; }

  Dense Empty(kernels::DType type, int64_t rows, int32_t width) const;
  absl::StatusOr<Dense> Random(kernels::DType type, int64_t rows, int32_t width) const;
  absl::StatusOr<Dense> Convert(const Dense& from, kernels::DType type) const;

  // ‖result − reference‖ / ‖reference‖, for a float64 reference.
  absl::StatusOr<double> RelativeError(const Dense& result, const Dense& reference) const;

  // The median of CUDA event times in microseconds, with the L2 cache flushed before each run.
  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> launch) const;

 private:
  kernels::Context context_;
  Dense flush_;
};

}  // namespace tilegraph::bench
