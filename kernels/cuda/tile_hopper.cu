// Compute capability 9.0a: four warps multiply a whole tile with wgmma, which reads the stage
// straight from shared memory and runs while the next one is fetched.
#include "kernels/cuda/tile_kernel.cuh"

namespace tilegraph::kernels::cuda {
namespace {

// NOLINTBEGIN(bugprone-macro-parentheses): pieces of asm statements
#define TG_SUMS(i) "+f"(d[i][0]), "+f"(d[i][1]), "+f"(d[i][2]), "+f"(d[i][3])
#define TG_INPUTS "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b)
// The last four operands: add to the sums, A and B unscaled, B's rows are contiguous.
#define TG_WGMMA_32(type)                                                                 \
  asm volatile("wgmma.mma_async.sync.aligned.m64n32k16.f32." type "." type                \
               " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}," \
               " {%16, %17, %18, %19}, %20, 1, 1, 1, 1;"                                  \
               : TG_SUMS(0), TG_SUMS(1), TG_SUMS(2), TG_SUMS(3)                           \
               : TG_INPUTS)
#define TG_WGMMA_64(type)                                                                \
  asm volatile("wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type               \
               " {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15," \
               " %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29,"  \
               " %30, %31}, {%32, %33, %34, %35}, %36, 1, 1, 1, 1;"                      \
               : TG_SUMS(0), TG_SUMS(1), TG_SUMS(2), TG_SUMS(3), TG_SUMS(4), TG_SUMS(5), \
                 TG_SUMS(6), TG_SUMS(7)                                                  \
               : TG_INPUTS)
// NOLINTEND(bugprone-macro-parentheses)

template <typename T, int kSliceBytes>
struct HopperMma : RowPairSums<kSliceBytes> {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  static constexpr bool kCompiled = true;
#else
  static constexpr bool kCompiled = false;
#endif
  using Layout = StageLayout<kSliceBytes>;
  static constexpr int kStepRows = 16;

  // wgmma reads shared memory by another path than threads write it.
  __device__ static void PublishStage() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  // Sixteen rows of one panel: their address, the distance between groups of eight, the swizzle.
  __device__ static uint64_t Describe(const char* rows) {
    constexpr uint64_t kGroupBytes = 8 * Layout::kPanelRowBytes;
    constexpr uint64_t kSwizzle = Layout::kPanelRowBytes == 128 ? 1 : 2;
    return SharedAddress(rows) % (1 << 18) >> 4 | kGroupBytes >> 4 << 32 | kSwizzle << 62;
  }

  __device__ static void Wgmma(float (*d)[4], const uint32_t* a, uint64_t b) {
    constexpr bool kHalf = std::is_same_v<T, __half>;
    if constexpr (Layout::kPanelPackets == 4) {
      if constexpr (kHalf) TG_WGMMA_32("f16");
      if constexpr (!kHalf) TG_WGMMA_32("bf16");
    } else {
      if constexpr (kHalf) TG_WGMMA_64("f16");
      if constexpr (!kHalf) TG_WGMMA_64("bf16");
    }
  }

  __device__ void Multiply(const char* stage, uint32_t word) {
    uint32_t a[16];
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      a[i] = ExpandBits(word, i);
      asm volatile("" : "+r"(a[i]));  // all are written before the fence
    }
    const uint64_t start = Describe(stage);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int step = 0; step < Tiles::kStageColumns / kStepRows; ++step) {
#pragma unroll
      for (int panel = 0; panel < Layout::kPackets / Layout::kPanelPackets; ++panel) {
        const int offset = panel * Layout::kPanelBytes + step * kStepRows * Layout::kPanelRowBytes;
        Wgmma(this->sums + panel * Layout::kPanelPackets, a + 4 * step, start + (offset >> 4));
      }
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  __device__ void AwaitProduct() {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    auto& d = this->sums;
#pragma unroll
    for (int i = 0; i < Layout::kPackets; ++i) asm volatile("" : TG_SUMS(i));  // not read earlier
  }
};

}  // namespace

absl::Status MultiplyTilesHopper(const Product& product, const DeviceTiles& tiles,
                                 const Source& source, const TileLaunch& launch,
                                 const Queue& queue) {
  return LaunchTiles<HopperMma, /*kAmpereOrLater=*/true>(product, tiles, source, launch, queue);
}

}  // namespace tilegraph::kernels::cuda
