// Compute capability 8.0 and later: mma.m16n8k16 in float16 and bfloat16.
#include "kernels/cuda/tile_launch.cuh"

namespace tilegraph::kernels::cuda {
namespace {

#define TG_MMA(type)                                                         \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

template <typename T, int kSliceBytes>
struct AmpereMma : RowPairSums<kSliceBytes> {
  static constexpr bool kCompiled = kCompiledCapability >= 80;
  static constexpr int kSharedBytes = 99 << 10;

  __device__ static void Mma(float* d, const uint32_t* a, const uint32_t* b) {
    constexpr bool kHalf = std::is_same_v<T, __half>;
    if constexpr (kHalf) TG_MMA("f16");
    if constexpr (!kHalf) TG_MMA("bf16");
  }

  template <int kParts>
  __device__ void Multiply(uint32_t stage, const Cells<kParts>& cells) {
    this->ForEachBlock(stage, cells, Mma);
  }
};

}  // namespace

absl::Status MultiplyTilesAmpere(const Product& product, const DeviceTiles& tiles,
                                 const Source& source, const TileLaunch& launch,
                                 const Queue& queue) {
  return LaunchTiles<AmpereMma, Family::kAmpere>(product, tiles, source, launch, queue);
}

}  // namespace tilegraph::kernels::cuda
