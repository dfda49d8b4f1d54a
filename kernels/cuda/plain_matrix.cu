// SpMM straight from CSR, in one launch, for a matrix that no planning would repay. A block takes
// one row: its warps take turns through the entries, and a warp's threads span the width.
#include <algorithm>
#include <string>
#include <utility>

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/plain_matrix.h"
#include "kernels/cuda/reduction.cuh"
#include "kernels/format/arithmetic.h"
#include "kernels/format/longest_row.h"
#include "kernels/format/weight_of.h"

namespace tilegraph::kernels::cuda {
namespace {

constexpr int kMostWarps = 8;

template <typename T>
__device__ Sums<T> TermOf(const CsrView& matrix, const SpmmArgs& args, int entry, int feature) {
  const int column = __ldg(matrix.columns + entry);
  SumOf<T> factor = ScaleAt<T>(args.column_scale, column);
  if (args.weighted) factor *= WeightOf<SumOf<T>>(matrix, entry);
  if (args.reduce == Reduce::kMin) factor = -factor;
  Sums<T> term = Widen<T>(LoadFromRow<T>(args, args.x, column, feature));
#pragma unroll
  for (auto& element : term.at) element *= factor;
  return term;
}

template <typename T>
__global__ void __launch_bounds__(kMostWarps* kWarpSize)
    PlainKernel(const CsrView matrix, const SpmmArgs args, int slices) {
  __shared__ Sums<T> of_warp[kMostWarps][kWarpSize];
  const int row = blockIdx.x / slices, warp = threadIdx.x / kWarpSize;
  const int lane = Lane(), warps = blockDim.x / kWarpSize;
  const int feature = (blockIdx.x % slices * kWarpSize + lane) * kPacketSize<T>;
  const int begin = matrix.offsets[row], end = matrix.offsets[row + 1];
  const Reduction<T> reduction(args.reduce);
  of_warp[warp][lane] =
      reduction.Over(begin + warp, feature < args.width ? end : begin, warps,
                     [&](int entry) { return TermOf<T>(matrix, args, entry, feature); });
  __syncthreads();
  if (warp > 0 || feature >= args.width) return;

  const Sums<T> sums = reduction.Over(0, warps, 1, [&](int part) { return of_warp[part][lane]; });
  FinishRow<T>(args, row, feature, sums, end - begin, RowTerms<T>::Load(args, row, feature));
}

class PlainMatrix final : public PreparedMatrix {
 public:
  PlainMatrix(const CsrView& matrix, int32_t longest_row, std::shared_ptr<void> memory,
              int64_t bytes)
      : matrix_(matrix),
        warps_(
            std::clamp<int>(DivideUp(longest_row, 2 * Reduction<float>::kInFlight), 1, kMostWarps)),
        memory_(std::move(memory)),
        bytes_(bytes) {}

  absl::Status Spmm(const SpmmArgs& args, const Context& context) const override {
    return WithElementType(args.type, [&]<typename T>(std::type_identity<T>) {
      const int64_t slices = DivideUp(args.width, kWarpSize * kPacketSize<T>);
      return Launch(PlainKernel<T>, {matrix_.rows * slices, warps_ * kWarpSize}, {context.stream},
                    matrix_, args, slices);
    });
  }
  std::string_view KernelFor(const SpmmArgs& /*args*/) const override { return "plain"; }
  std::span<const int32_t> row_order() const override { return {}; }
  MatrixStats stats() const override { return {.device_bytes = bytes_}; }

 private:
  const CsrView matrix_;
  const int warps_;
  const std::shared_ptr<void> memory_;
  const int64_t bytes_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PreparedMatrix>> UploadPlain(const Csr& matrix,
                                                            const Context& context) {
  CsrView view = matrix.view();
  std::string packed;
  packed.reserve(matrix.bytes());
  std::shared_ptr<void> memory = context.allocate(matrix.bytes());
  const auto place = [&]<typename Element>(const Element*& array, size_t bytes) {
    const void* on_device = static_cast<char*>(memory.get()) + packed.size();
    packed.append(reinterpret_cast<const char*>(array), bytes);
    array = static_cast<const Element*>(on_device);
  };
  // The widest elements go first, so that all are aligned.
  if (!matrix.binary()) place(view.values, size_t{1} * view.entries * SizeOf(view.value_type));
  place(view.offsets, matrix.offsets.size() * sizeof(int32_t));
  place(view.columns, matrix.columns.size() * sizeof(int32_t));
  // From pageable memory, the call returns once it has read the bytes.
  TG_CUDA(cudaMemcpyAsync(memory.get(), packed.data(), packed.size(), cudaMemcpyHostToDevice,
                          context.stream));
  return std::make_unique<PlainMatrix>(view, LongestRow(matrix), std::move(memory),
                                       std::ssize(packed));
}

}  // namespace tilegraph::kernels::cuda
