// SpMM straight from CSR, in one launch, for a matrix that no planning would repay. A block takes
// one row: its warps take turns through the entries, and a warp's threads span the width.
#include <algorithm>
#include <string>
#include <utility>

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/plain_matrix.h"
#include "kernels/format/arithmetic.h"
#include "kernels/format/longest_row.h"
#include "kernels/format/weight_of.h"

namespace tilegraph::kernels::cuda {
namespace {

constexpr int kMostWarps = 8;
constexpr int kInFlight = 4;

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
  const int lane = threadIdx.x % kWarpSize, warps = blockDim.x / kWarpSize;
  const int feature = (blockIdx.x % slices * kWarpSize + lane) * kPacketSize<T>;
  const int begin = matrix.offsets[row], end = matrix.offsets[row + 1];
  const bool extreme = args.reduce == Reduce::kMax || args.reduce == Reduce::kMin;
  const auto merge = [&](auto a, auto b) { return extreme ? Largest(a, b) : a + b; };
  const auto nothing = Sums<T>::All(extreme ? -INFINITY : 0);

  // In double, so that rounding does not grow with the length of a hub's row.
  auto total = Lanes<double, kPacketSize<T>>::All(nothing.at[0]);
  for (int first = begin + warp; first < end && feature < args.width; first += warps * kInFlight) {
    Sums<T> terms[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const int entry = first + i * warps;
      terms[i] = entry < end ? TermOf<T>(matrix, args, entry, feature) : nothing;
    }
#pragma unroll
    for (int k = 0; k < kPacketSize<T>; ++k) {
      SumOf<T> round = terms[0].at[k];
#pragma unroll
      for (int i = 1; i < kInFlight; ++i) round = merge(round, terms[i].at[k]);
      total.at[k] = merge(total.at[k], double{round});
    }
  }
#pragma unroll
  for (int k = 0; k < kPacketSize<T>; ++k) of_warp[warp][lane].at[k] = total.at[k];
  __syncthreads();
  if (warp > 0 || feature >= args.width) return;

  Sums<T> sums = nothing;
  for (int part = 0; part < warps; ++part) {
#pragma unroll
    for (int k = 0; k < kPacketSize<T>; ++k)
      sums.at[k] = merge(sums.at[k], of_warp[part][lane].at[k]);
  }
  FinishRow<T>(args, row, feature, sums, end - begin, RowTerms<T>::Load(args, row, feature));
}

class PlainMatrix final : public PreparedMatrix {
 public:
  PlainMatrix(const CsrView& matrix, int32_t longest_row, std::shared_ptr<void> memory,
              int64_t bytes)
      : matrix_(matrix),
        warps_(std::clamp<int>(DivideUp(longest_row, 2 * kInFlight), 1, kMostWarps)),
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
