#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels::cuda {
namespace {

constexpr int kThreads = 256;

template <typename T>
__global__ void __launch_bounds__(kThreads)
    PackKernel(const Product product, uint4* to, uint32_t row_bytes, bool for_tiles) {
  const int packets_per_row = product.padded_width / kPacketSize<T>;
  const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t row = index / packets_per_row;
  AwaitEarlierKernels();
  if (row >= product.cols) return;
  const int feature = (index - row * packets_per_row) * kPacketSize<T>;
  uint4 packet = LoadFromRow<T>(product.args, product.args.x, row, feature);
  if (for_tiles) {
    Sums<T> values = Widen<T>(packet);
    const SumOf<T> scale = ScaleAt<T>(product.args.column_scale, row);
#pragma unroll
    for (auto& value : values.at) value *= scale;
    packet = std::is_same_v<T, float> ? SplitFloats(Narrow<T>(values)) : Narrow<T>(values);
  }
  RowAt(to, row, row_bytes)[feature / kPacketSize<T>] = packet;
}

__global__ void ClearKernel(uint32_t* counter) {
  AwaitEarlierKernels();
  *counter = 0;
}

}  // namespace

absl::Status ClearCounter(uint32_t* counter, const Queue& queue) {
  return Launch(ClearKernel, {1, 1}, queue, counter);
}

absl::Status Pack(const Product& product, void* to, uint32_t row_bytes, bool for_tiles,
                  const Queue& queue) {
  return WithElementType(product.args.type, [&]<typename T>(std::type_identity<T>) {
    const int64_t packets = int64_t{product.cols} * (product.padded_width / kPacketSize<T>);
    return Launch(PackKernel<T>, {DivideUp(packets, kThreads), kThreads}, queue, product,
                  static_cast<uint4*>(to), row_bytes, for_tiles);
  });
}

absl::Status CheckKernelsLoad() {
  cudaFuncAttributes attributes{};
  TG_CUDA(cudaFuncGetAttributes(&attributes, PackKernel<float>));
  return absl::OkStatus();
}

}  // namespace tilegraph::kernels::cuda
