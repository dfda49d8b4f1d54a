// Compute capability 7.5: mma.m16n8k8 in float16.
#include "kernels/cuda/tile_launch.cuh"

namespace tilegraph::kernels::cuda {
namespace {

template <typename T, int kSliceBytes>
struct TuringMma : RowPairSums<kSliceBytes> {
  static constexpr bool kCompiled = kCompiledCapability >= 75;
  static constexpr int kSharedBytes = 64 << 10;

  __device__ void Multiply(uint32_t stage, const Cells<1>& cells) {
    this->ForEachBlock(stage, cells, [](float* d, const uint32_t* a, const uint32_t* b) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
            " {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
            : "r"(a[2 * i]), "r"(a[2 * i + 1]), "r"(b[i]));
      }
    });
  }
};

}  // namespace

absl::Status MultiplyTilesTuring(const Product& product, const DeviceTiles& tiles,
                                 const Source& source, const TileLaunch& launch,
                                 const Queue& queue) {
  return LaunchTiles<TuringMma, Family::kTuring>(product, tiles, source, launch, queue);
}

}  // namespace tilegraph::kernels::cuda
