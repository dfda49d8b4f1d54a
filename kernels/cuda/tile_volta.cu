// Compute capability 7.0: mma.m8n8k4 in float16. The instruction runs four 8 × 8 products, each on
// a quad of the warp's lower half and its twin in the upper. Here they form a 16 × 16 block.
#include "kernels/cuda/tile_launch.cuh"

namespace tilegraph::kernels::cuda {
namespace {

template <typename T, int kSliceBytes>
struct VoltaMma : SynchronousMma {
  static constexpr bool kCompiled = kCompiledCapability >= 70;
  static constexpr int kSharedBytes = 64 << 10;  // Turing cards can run this family too
  using Layout = StageLayout<kSliceBytes>;
  static constexpr int kBlocks = Layout::kPackets / 2;
  float sums[kBlocks][8] = {};

  __device__ static int Twin() { return Lane() / 16; }
  __device__ static int RowHalf() { return Lane() / 4 % 2; }
  __device__ static int ColumnHalf() { return Lane() / 8 % 2; }

  __device__ void Multiply(uint32_t stage, const Cells<1>& cells) {
    // A thread needs all of one row of the tile, which four others hold.
    uint32_t words[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      words[i] =
          __shfl_sync(kWholeWarp, cells.word, Tiles::WordOf(Twin() * 4 + Lane() % 4, 2 * i)) >>
          RowHalf();
    }
#pragma unroll
    for (int k = 0; k < Tiles::kStageColumns; k += 4) {
      const uint32_t a0 = ExpandBits(words[k % 8 / 2], Tiles::BitOf(0, k));
      const uint32_t a1 = ExpandBits(words[k % 8 / 2 + 1], Tiles::BitOf(0, k));
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        const uint32_t packet = stage + Layout::OffsetOf(k + Lane() % 4, 2 * block + ColumnHalf());
        const uint2 b = LoadShared<uint2>(packet + Twin() * sizeof(uint2));
        float* d = sums[block];
        asm volatile(
            "mma.sync.aligned.m8n8k4.row.row.f32.f16.f16.f32 {%0, %1, %2, %3, %4, %5, %6, %7},"
            " {%8, %9}, {%10, %11}, {%0, %1, %2, %3, %4, %5, %6, %7};"
            : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]),
              "+f"(d[7])
            : "r"(a0), "r"(a1), "r"(b.x), "r"(b.y));
      }
    }
  }

  template <typename Visit>
  __device__ void ForEachPair(Visit visit) const {
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
#pragma unroll
      for (int i = 0; i < 8; i += 2) {
        visit(RowHalf() * 8 + Twin() * 4 + (i & 2) + (Lane() & 1),
              block * 16 + ColumnHalf() * 8 + (i & 4) + (Lane() & 2), sums[block][i],
              sums[block][i + 1]);
      }
    }
  }
};

}  // namespace

absl::Status MultiplyTilesVolta(const Product& product, const DeviceTiles& tiles,
                                const Source& source, const TileLaunch& launch,
                                const Queue& queue) {
  return LaunchTiles<VoltaMma, Family::kVolta>(product, tiles, source, launch, queue);
}

}  // namespace tilegraph::kernels::cuda
