#pragma once

#include "absl/status/statusor.h"
#include "bench/spmm/gpu/gpu_bench.h"
#include "kernels/format/csr.h"

struct cusparseContext;

namespace tilegraph::bench {

// A real matrix as cuSPARSE multiplies it: the peer to beat, and in float64 the reference.
class CusparsePeer {
 public:
  static absl::StatusOr<CusparsePeer> Upload(const GpuBench& bench, const kernels::Csr& matrix);

  // The best time in microseconds of its three CSR algorithms, preprocessing not counted.
  absl::StatusOr<double> Time(const Dense& x) const;

  absl::StatusOr<Dense> Reference(const Dense& x) const;

 private:
  using Launch = absl::FunctionRef<absl::Status()>;
  // Sets one algorithm up, and hands `use` the call that runs it.
  absl::Status With(int algorithm, const Dense& x, const Dense& y,
                    absl::FunctionRef<absl::Status(Launch)> use) const;

  const GpuBench* bench_ = nullptr;
  std::shared_ptr<cusparseContext> handle_;
  int32_t rows_ = 0;
  std::shared_ptr<void> offsets_, columns_;
  Dense values_{};  // float64
};

}  // namespace tilegraph::bench
