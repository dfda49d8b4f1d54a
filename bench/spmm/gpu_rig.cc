#if TILEGRAPH_CUDA

#include "bench/spmm/gpu/cusparse_peer.h"
#include "bench/spmm/rig.h"
#include "common/status.h"

namespace tilegraph::bench {
namespace {

class GpuRig final : public Rig {
 public:
  explicit GpuRig(const kernels::Gpu& gpu) : bench_(gpu) {}

  kernels::Context context() const override { return bench_.context(); }

  absl::StatusOr<Measurement> Measure(const std::shared_ptr<const kernels::Csr>& matrix,
                                      const kernels::PreparedMatrix& prepared, kernels::DType type,
                                      int32_t width) override {
    if (matrix != uploaded_) {
      TG_ASSIGN_OR_RETURN(peer_, CusparsePeer::Upload(bench_, *matrix));
      uploaded_ = matrix;
    }
    TG_ASSIGN_OR_RETURN(const Dense x, bench_.Random(type, matrix->cols, width));
    const Dense y = bench_.Empty(type, matrix->rows, width);
    Measurement result;
    TG_ASSIGN_OR_RETURN(result.time_us, bench_.Time([&] {
      return prepared.Spmm({type, width, x.data.get(), y.data.get()}, bench_.context());
    }));
    TG_ASSIGN_OR_RETURN(result.cusparse_us, peer_.Time(x));
    TG_ASSIGN_OR_RETURN(const Dense reference, peer_.Reference(x));
    TG_ASSIGN_OR_RETURN(result.rel_error, bench_.RelativeError(y, reference));
    return result;
  }

 private:
  GpuBench bench_;
  std::shared_ptr<const kernels::Csr> uploaded_;
  CusparsePeer peer_;
};

}  // namespace

std::unique_ptr<Rig> MakeGpuRig(const kernels::Gpu& gpu) { return std::make_unique<GpuRig>(gpu); }

}  // namespace tilegraph::bench

#endif
