#include "bench/spmm/gpu/cusparse_peer.h"

#include <cusparse.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "kernels/cuda/check.h"

namespace tilegraph::bench {
namespace {

using kernels::DType;

absl::Status Check(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return absl::OkStatus();
  return {status == CUSPARSE_STATUS_NOT_SUPPORTED ? absl::StatusCode::kUnimplemented
                                                  : absl::StatusCode::kInternal,
          absl::StrCat("cuSPARSE: ", cusparseGetErrorString(status))};
}

cudaDataType TypeFor(DType type) {
  return std::array{CUDA_R_16F, CUDA_R_16BF, CUDA_R_32F, CUDA_R_64F}[static_cast<size_t>(type)];
}

}  // namespace

absl::StatusOr<CusparsePeer> CusparsePeer::Upload(const GpuBench& bench,
                                                  const kernels::Csr& matrix) {
  const auto copy = [&](const void* data, size_t bytes) -> absl::StatusOr<std::shared_ptr<void>> {
    std::shared_ptr<void> memory = bench.context().allocate(bytes);
    TG_CUDA(cudaMemcpy(memory.get(), data, bytes, cudaMemcpyHostToDevice));
    return memory;
  };
  CusparsePeer peer;
  peer.bench_ = &bench;
  peer.rows_ = matrix.rows;
  cusparseHandle_t handle = nullptr;
  TG_RETURN_IF_ERROR(Check(cusparseCreate(&handle)));
  peer.handle_ = {handle, cusparseDestroy};
  TG_ASSIGN_OR_RETURN(peer.offsets_, copy(matrix.offsets.data(), 4 * matrix.offsets.size()));
  TG_ASSIGN_OR_RETURN(peer.columns_, copy(matrix.columns.data(), 4 * matrix.columns.size()));
  const kernels::CsrView view = matrix.view();
  const std::vector<float> ones(matrix.binary() ? view.entries : 0, 1);
  Dense values{view.value_type, view.entries, 1};
  TG_ASSIGN_OR_RETURN(values.data, copy(matrix.binary() ? ones.data() : view.values,
                                        values.rows * SizeOf(values.type)));
  TG_ASSIGN_OR_RETURN(peer.values_, bench.Convert(values, DType::kFloat64));
  return peer;
}

absl::Status CusparsePeer::With(int algorithm, const Dense& x, const Dense& y,
                                absl::FunctionRef<absl::Status(Launch)> use) const {
  TG_ASSIGN_OR_RETURN(const Dense values, bench_->Convert(values_, x.type));
  const cudaDataType type = TypeFor(x.type);
  cusparseSpMatDescr_t a = nullptr;
  cusparseDnMatDescr_t b = nullptr, c = nullptr;
  const absl::Cleanup destroy = [&] {
    cusparseDestroySpMat(a);
    cusparseDestroyDnMat(b);
    cusparseDestroyDnMat(c);
  };
  TG_RETURN_IF_ERROR(Check(cusparseCreateCsr(&a, rows_, x.rows, values.rows, offsets_.get(),
                                             columns_.get(), values.data.get(), CUSPARSE_INDEX_32I,
                                             CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, type)));
  for (const auto& [descriptor, dense] : {std::pair{&b, &x}, std::pair{&c, &y}}) {
    TG_RETURN_IF_ERROR(
        Check(cusparseCreateDnMat(descriptor, dense->rows, dense->width, dense->width,
                                  dense->data.get(), type, CUSPARSE_ORDER_ROW)));
  }
  const bool wide = x.type == DType::kFloat64;
  const double wide_one = 1, zero = 0;
  const float one = 1;
  // The three calls differ in their last argument alone.
  const auto call = [&](auto function, auto last) {
    return Check(
        function(handle_.get(), CUSPARSE_OPERATION_NON_TRANSPOSE, CUSPARSE_OPERATION_NON_TRANSPOSE,
                 wide ? static_cast<const void*>(&wide_one) : &one, a, b, &zero, c,
                 wide ? CUDA_R_64F : CUDA_R_32F, static_cast<cusparseSpMMAlg_t>(algorithm), last));
  };
  size_t bytes = 0;
  TG_RETURN_IF_ERROR(call(cusparseSpMM_bufferSize, &bytes));
  const std::shared_ptr<void> buffer = bench_->context().allocate(bytes);
  TG_RETURN_IF_ERROR(call(cusparseSpMM_preprocess, buffer.get()));
  return use([&] { return call(cusparseSpMM, buffer.get()); });
}

absl::StatusOr<double> CusparsePeer::Time(const Dense& x) const {
  const Dense y = bench_->Empty(x.type, rows_, x.width);
  double best = INFINITY;
  for (const int algorithm :
       {CUSPARSE_SPMM_CSR_ALG1, CUSPARSE_SPMM_CSR_ALG2, CUSPARSE_SPMM_CSR_ALG3}) {
    const absl::Status status = With(algorithm, x, y, [&](Launch launch) {
      const absl::StatusOr<double> time = bench_->Time(launch);
      best = std::min(best, time.value_or(best));
      return time.status();
    });
    if (!absl::IsUnimplemented(status)) TG_RETURN_IF_ERROR(status);
  }
  return best;
}

absl::StatusOr<Dense> CusparsePeer::Reference(const Dense& x) const {
  TG_ASSIGN_OR_RETURN(const Dense wide, bench_->Convert(x, DType::kFloat64));
  Dense y = bench_->Empty(DType::kFloat64, rows_, x.width);
  TG_CUDA(cudaMemset(y.data.get(), 0, y.rows * y.width * sizeof(double)));
  TG_RETURN_IF_ERROR(With(CUSPARSE_SPMM_CSR_ALG2, wide, y, [](Launch launch) { return launch(); }));
  return y;
}

}  // namespace tilegraph::bench
