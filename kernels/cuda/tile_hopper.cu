// Compute capability 9.0a: four warps multiply a whole tile with wgmma, which reads the stage
// straight from shared memory and runs while the next one is fetched.
#include "kernels/cuda/tile_launch.cuh"

namespace tilegraph::kernels::cuda {
namespace {

// NOLINTBEGIN(bugprone-macro-parentheses): pieces of asm statements
#define TG_SUMS_4(i) "+f"(d[i][0]), "+f"(d[i][1]), "+f"(d[i][2]), "+f"(d[i][3])
#define TG_SUMS_16(i) TG_SUMS_4(i), TG_SUMS_4(i + 1), TG_SUMS_4(i + 2), TG_SUMS_4(i + 3)
#define TG_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define TG_NAMES_32 \
  TG_NAMES_16 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define TG_NAMES_48 \
  TG_NAMES_32 ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define TG_NAMES_64 \
  TG_NAMES_48 ", %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
// The last four operands: add to the sums, A and B unscaled, B's rows are contiguous.
#define TG_WGMMA(shape, type, operands, ...)                                            \
  asm volatile("wgmma.mma_async.sync.aligned." shape ".f32." type "." type " " operands \
               ", 1, 1, 1, 1;"                                                          \
               : __VA_ARGS__                                                            \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
#define TG_WGMMA_OF(type)                                                                       \
  if constexpr (kSliceBytes == 64) {                                                            \
    TG_WGMMA("m64n32k16", type, "{" TG_NAMES_16 "}, {%16, %17, %18, %19}, %20", TG_SUMS_16(0)); \
  } else if constexpr (kSliceBytes == 128) {                                                    \
    TG_WGMMA("m64n64k16", type, "{" TG_NAMES_32 "}, {%32, %33, %34, %35}, %36", TG_SUMS_16(0),  \
             TG_SUMS_16(4));                                                                    \
  } else {                                                                                      \
    TG_WGMMA("m64n128k16", type, "{" TG_NAMES_64 "}, {%64, %65, %66, %67}, %68", TG_SUMS_16(0), \
             TG_SUMS_16(4), TG_SUMS_16(8), TG_SUMS_16(12));                                     \
  }
// NOLINTEND(bugprone-macro-parentheses)

template <typename T, int kSliceBytes>
struct HopperMma : RowPairSums<kSliceBytes> {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  static constexpr bool kCompiled = true;
#else
  static constexpr bool kCompiled = false;
#endif
  using Layout = StageLayout<kSliceBytes>;
  static constexpr int kSharedBytes = 227 << 10;

  __device__ static void TakeRegisters() { asm volatile("setmaxnreg.inc.sync.aligned.u32 200;"); }
  __device__ static void YieldRegisters() { asm volatile("setmaxnreg.dec.sync.aligned.u32 56;"); }

  // wgmma reads shared memory by another path than threads write it.
  __device__ static void PublishStage() {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }

  // A step's rows: their address, the distances between panels and groups of eight, the swizzle.
  __device__ static uint64_t Describe(uint32_t rows) {
    constexpr uint64_t kGroupBytes = 8 * Layout::kPanelRowBytes;
    constexpr uint64_t kSwizzle = Layout::kPanelRowBytes == 128 ? 1 : 2;
    return rows % (1 << 18) >> 4 | uint64_t{Layout::kPanelBytes} >> 4 << 16 |
           kGroupBytes >> 4 << 32 | kSwizzle << 62;
  }

  // Adds to the sums `d` of one instruction's part of the slice.
  __device__ static void Wgmma(float (*d)[4], const uint32_t* a, uint64_t b) {
    if constexpr (std::is_same_v<T, __half>) {  // NOLINT(bugprone-branch-clone): the asm differs
      TG_WGMMA_OF("f16")
    } else {
      TG_WGMMA_OF("bf16")
    }
  }

  template <int kParts>
  __device__ void Multiply(uint32_t stage, Cells<kParts> cells) {
    // The operands of one instruction must fit in the registers that a thread is launched with.
    constexpr int kInstructionBytes = 256;
#pragma unroll
    for (int i = 0; i < kParts * kSteps; ++i) {
#pragma unroll
      for (uint32_t& a : cells.parts[i / kSteps][i % kSteps].at) {
        asm volatile("" : "+r"(a));  // all are written before the fence
      }
    }
    const uint64_t rows = Describe(stage);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int first = 0; first < Layout::kPackets; first += kInstructionBytes / kPacketBytes) {
        const uint64_t b = rows + (Layout::OffsetOf(step * kStepColumns, first) >> 4);
#pragma unroll
        for (const auto& part : cells.parts) Wgmma(this->sums + first, part[step].at, b);
      }
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  template <int kCount>
  __device__ static void AwaitSums(HopperMma (&all)[kCount]) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
    for (int i = 0; i < kCount * Layout::kPackets; ++i) {
      auto& d = all[i / Layout::kPackets].sums;  // the compiler must not read them earlier
      asm volatile("" : TG_SUMS_4(i % Layout::kPackets));
    }
  }
};

}  // namespace

absl::Status MultiplyTilesHopper(const Product& product, const DeviceTiles& tiles,
                                 const Source& source, const TileLaunch& launch,
                                 const Queue& queue) {
  return LaunchTiles<HopperMma, Family::kHopper>(product, tiles, source, launch, queue);
}

}  // namespace tilegraph::kernels::cuda
