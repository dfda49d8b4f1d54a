#include <algorithm>
#include <array>

#include "kernels/cuda/linear.h"
#include "kernels/cuda/model_types.cuh"
#include "kernels/cuda/split_product.cuh"
#include "kernels/cuda/stage.cuh"
#include "kernels/format/arithmetic.h"

// A block stays on its multiprocessor with the weights of one slice of the outputs in shared
// memory. Each of its warps takes one band of 32 rows after another, and waits for the others only
// if the weights do not fit at once.
namespace tilegraph::kernels::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kBandRows = 32;
constexpr int kRowGroups = kBandRows / 8;  // a thread has one row of each
constexpr int kRingChunks = 3;
constexpr int kStripOutputs = 32;
constexpr int kMostStrips = 4;  // in a slice

// One chunk of the weights of eight outputs.
struct WeightTile {
  Words main[kWarpSize], correction[kWarpSize];
};
constexpr int kStripTiles = kStripOutputs / 8;

// A packed weight is WeightTile[slices][chunks][strips · kStripTiles].
struct Tiling {
  explicit Tiling(const LinearShape& shape)
      : slices(DivideUp(shape.outputs, kMostStrips * kStripOutputs)),
        chunks(DivideUp(int64_t{shape.inputs} * SizeOf(shape.type), kChunkPackets * kPacketBytes)),
        strips(DivideUp(shape.outputs, slices * kStripOutputs)) {}

  constexpr int ChunkTiles() const { return strips * kStripTiles; }
  constexpr int64_t AllTiles() const { return int64_t{slices} * chunks * ChunkTiles(); }

  int slices, chunks, strips;
};

// A block's shared memory is one of these for each warp, and then the panel: as many chunks of the
// weights as fit.
struct WarpMemory {
  uint4 ring[kRingChunks][kRowGroups][kWarpSize];
  float results[16][kStripOutputs + 8];  // padded, so that fragments fall on different banks
};

// The bands of one warp: `first`, and every `step`-th from there.
struct Bands {
  int first, step;
};

// Fetches a warp's bands of x, several chunks ahead. A thread reads only what it asked for itself.
template <typename T>
class ChunkRing {
 public:
  __device__ ChunkRing(const LinearArgs& args, Bands bands, WarpMemory& memory)
      : args_(args), memory_(memory), band_step_(bands.step), band_(bands.first) {
#pragma unroll 1
    for (int i = 0; i < kRingChunks; ++i) Request();
  }

  __device__ void Take(Parts (&parts)[kRowGroups]) {
    AwaitCopies<kRingChunks - 1>();
#pragma unroll
    for (int group = 0; group < kRowGroups; ++group) {
      parts[group] = SplitInputs<T>(memory_.ring[slot_][group][Lane()]);
    }
    Request();
  }

 private:
  __device__ void Request() {
    const int row_bytes = args_.inputs * sizeof(T);
    if (row_bytes % kPacketBytes == 0) {
      CopyChunk<uint4>(row_bytes);
    } else {
      WithWidestUnit<T>(row_bytes, [&]<typename Unit>(Unit) { CopyChunk<Unit>(row_bytes); });
    }
    CloseCopyGroup();
    slot_ = slot_ == kRingChunks - 1 ? 0 : slot_ + 1;
    byte_ += kChunkPackets * kPacketBytes;
    if (byte_ >= row_bytes) {
      byte_ = 0;
      band_ += band_step_;
    }
  }

  // With zeros for what lies outside x.
  template <typename Unit>
  __device__ void CopyChunk(int row_bytes) const {
    const int64_t row = int64_t{band_} * kBandRows + Lane() / 4;
    const int byte = byte_ + Lane() % 4 * kPacketBytes;
    const char* first = static_cast<const char*>(args_.x) + row * row_bytes + byte;
#pragma unroll
    for (int group = 0; group < kRowGroups; ++group) {
      const int bytes = row + 8 * group < args_.rows ? row_bytes - byte : 0;
      const auto* from = reinterpret_cast<const Unit*>(RowAt(first, 8 * group, row_bytes));
      auto* to = reinterpret_cast<Unit*>(&memory_.ring[slot_][group][Lane()]);
#pragma unroll
      for (int i = 0; i < kPacketBytes / sizeof(Unit); ++i) {
        CopyOrZero(to + i, from + i, i * int{sizeof(Unit)} < bytes);
      }
    }
  }

  template <typename Unit>
  __device__ static void CopyOrZero(Unit* to, const Unit* from, bool wanted) {
    const uint32_t address = SharedAddress(to), bytes = wanted ? sizeof(Unit) : 0;
    if constexpr (sizeof(Unit) == kPacketBytes) {
      asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(address),
                   "l"(from), "r"(bytes)
                   : "memory");
    } else if constexpr (sizeof(Unit) >= 4) {
      asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], %3, %2;" ::"r"(address),
                   "l"(from), "r"(bytes), "n"(sizeof(Unit))
                   : "memory");
    } else {
      *to = wanted ? __ldg(from) : 0;
    }
  }

  const LinearArgs& args_;
  WarpMemory& memory_;
  const int band_step_;
  int band_, byte_ = 0, slot_ = 0;  // of the next request
};

// The sums of one band, in the slice that starts at `first_output`.
template <typename T, int kStrips>
class BandSums {
  static constexpr int kTiles = kStrips * kStripTiles;

 public:
  __device__ BandSums(const LinearArgs& args, int first_output)
      : args_(args), first_output_(first_output), outputs_(args.outputs - first_output) {
#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const int output = strip * kStripOutputs + Lane();
      bias_[strip] =
          args.bias != nullptr && output < outputs_ ? args.bias[first_output + output] : 0;
    }
  }

  // From the addend.
  __device__ void Start(int64_t first_row) {
#pragma unroll
    for (int i = 0; i < kRowGroups * kTiles; ++i) sums_[i / kTiles][i % kTiles] = {};
    if (args_.addend == nullptr) return;
    const int left = outputs_ - Lane() % 4 * 2;
#pragma unroll
    for (int group = 0; group < kRowGroups; ++group) {
      const int64_t row = min(first_row + 8 * group + Lane() / 4, args_.rows - 1);
      const T* from = static_cast<const T*>(args_.addend) + row * args_.outputs + first_output_ +
                      Lane() % 4 * 2;
#pragma unroll
      for (int tile = 0; tile < kTiles; ++tile) {
        if (8 * tile < left) sums_[group][tile].x = static_cast<float>(from[8 * tile]);
        if (8 * tile + 1 < left) sums_[group][tile].y = static_cast<float>(from[8 * tile + 1]);
      }
    }
  }

  __device__ void Add(const Parts (&x)[kRowGroups], const WeightTile* tiles) {
    Parts next{tiles->main[Lane()], tiles->correction[Lane()]};
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile) {
      __syncwarp();  // or the compiler loads all the tiles first, and runs out of registers
      const Parts weights = next;
      if (tile + 1 < kTiles)
        next = {tiles[tile + 1].main[Lane()], tiles[tile + 1].correction[Lane()]};
#pragma unroll
      for (int group = 0; group < kRowGroups; group += 2) {
        AddChunk<T>(sums_[group][tile], sums_[group + 1][tile], x[group], x[group + 1], weights);
      }
    }
  }

  // Through shared memory, so that neighbouring lanes write neighbouring outputs.
  __device__ void Write(int64_t first_row, WarpMemory& memory) const {
    const int rows = min(args_.rows - first_row, int64_t{kBandRows});
    const uint32_t row_bytes = args_.outputs * sizeof(T);
    const float least = args_.activation == Activation::kRelu ? 0 : -INFINITY;
    T* y = static_cast<T*>(args_.y) + first_row * args_.outputs + first_output_ + Lane();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int strip = 0; strip < kStrips; ++strip) {
        __syncwarp();
#pragma unroll
        for (int i = 0; i < 2 * kStripTiles; ++i) {
          const int group = i / kStripTiles, tile = i % kStripTiles;
          reinterpret_cast<float2*>(memory.results[8 * group + Lane() / 4])[4 * tile + Lane() % 4] =
              sums_[2 * half + group][strip * kStripTiles + tile];
        }
        __syncwarp();
        const int wanted = strip * kStripOutputs + Lane() < outputs_ ? rows - 16 * half : 0;
        float values[16];
#pragma unroll
        for (int row = 0; row < 16; ++row) values[row] = memory.results[row][Lane()] + bias_[strip];
#pragma unroll
        for (int row = 0; row < 16; ++row) {
          const T value = static_cast<T>(values[row] < least ? least : values[row]);
          if (row < wanted) RowAt(y, 16 * half + row, row_bytes)[strip * kStripOutputs] = value;
        }
      }
    }
  }

 private:
  const LinearArgs& args_;
  const int first_output_;
  const int outputs_;  // from there to the end of the row
  float bias_[kStrips];
  float2 sums_[kRowGroups][kTiles];
};

// The whole block must call this together.
__device__ void LoadPanel(WeightTile* panel, const WeightTile* from, int tiles) {
  __syncthreads();
  for (int at = threadIdx.x * kPacketBytes; at < tiles * sizeof(WeightTile);
       at += blockDim.x * kPacketBytes) {
    CopyAsync(SharedAddress(panel) + at, reinterpret_cast<const char*>(from) + at);
  }
  CloseCopyGroup();
  AwaitCopies<0>();
  __syncthreads();
}

template <typename T, int kStrips>
__global__ void __launch_bounds__(kWarps* kWarpSize, 1)
    LinearKernel(const __grid_constant__ LinearArgs args, const Tiling tiling, int panel_chunks) {
  if constexpr (kCompiledCapability >= 80) {
    constexpr int kTiles = kStrips * kStripTiles;
    extern __shared__ WarpMemory warp_memories[];  // NOLINT: sized at the launch
    auto* panel = reinterpret_cast<WeightTile*>(warp_memories + kWarps);
    const int warp = Uniform(threadIdx.x / kWarpSize);
    const int slice = blockIdx.x % tiling.slices;
    const int block = blockIdx.x / tiling.slices, blocks = gridDim.x / tiling.slices;
    const auto* weights =
        static_cast<const WeightTile*>(args.weight) + int64_t{slice} * tiling.chunks * kTiles;

    ChunkRing<T> ring(args, {block + warp * blocks, kWarps * blocks}, warp_memories[warp]);
    BandSums<T, kStrips> sums(args, slice * kStrips * kStripOutputs);
    for (int band = block; int64_t{band} * kBandRows < args.rows; band += kWarps * blocks) {
      const int64_t first_row = int64_t{band + warp * blocks} * kBandRows;
      const bool present = first_row < args.rows;
      if (present) sums.Start(first_row);
      for (int first = 0; first < tiling.chunks; first += panel_chunks) {
        const int chunks = min(panel_chunks, tiling.chunks - first);
        if (band == block || chunks < tiling.chunks) {
          LoadPanel(panel, weights + int64_t{first} * kTiles, chunks * kTiles);
        }
#pragma unroll 1
        for (int chunk = 0; present && chunk < chunks; ++chunk) {
          Parts x[kRowGroups];
          ring.Take(x);
          sums.Add(x, panel + chunk * kTiles);
        }
      }
      if (present) sums.Write(first_row, warp_memories[warp]);
    }
    AwaitCopies<0>();
  } else {
    __trap();
  }
}

// One warp for each tile.
template <typename T>
__global__ void PackTiles(const LinearShape shape, const Tiling tiling, const float* weight,
                          WeightTile* packed) {
  const int tiles = tiling.ChunkTiles(), chunk = blockIdx.x / tiles;
  const int output = (chunk / tiling.chunks * tiles + blockIdx.x % tiles) * 8 + Lane() / 4;
  const int first = (chunk % tiling.chunks * kChunkPackets + Lane() % 4) * kPacketSize<T>;
  Sums<T> weights;
#pragma unroll
  for (int i = 0; i < kPacketSize<T>; ++i) {
    const bool inside = output < shape.outputs && first + i < shape.inputs;
    weights.at[i] = inside ? weight[int64_t{output} * shape.inputs + first + i] : 0;
  }
  const Parts parts = SplitWeights<T>(weights);
  packed[blockIdx.x].main[Lane()] = parts.main;
  packed[blockIdx.x].correction[Lane()] = parts.correction;
}

}  // namespace

int64_t PackedWeightBytes(const LinearShape& shape) {
  return Tiling(shape).AllTiles() * sizeof(WeightTile);
}

absl::Status PackWeight(const LinearShape& shape, const float* weight, void* packed,
                        const Context& context) {
  const Tiling tiling(shape);
  return WithModelType(shape.type, [&]<typename T>(std::type_identity<T>) {
    return Launch(PackTiles<T>, {tiling.AllTiles(), kWarpSize}, {context.stream}, shape, tiling,
                  weight, static_cast<WeightTile*>(packed));
  });
}

absl::Status Linear(const LinearArgs& args, const Gpu& gpu, const Context& context) {
  const Tiling tiling(args);
  // All that a block may have: the driver keeps 1 KiB. Since the size is a setting of the kernel,
  // launches from different threads must agree on it.
  const int shared_bytes = gpu.shared_bytes - 1024;
  const int panel_chunks =
      (shared_bytes - kWarps * sizeof(WarpMemory)) / (tiling.ChunkTiles() * sizeof(WeightTile));
  const int64_t blocks = std::min<int64_t>(DivideUp(args.rows, kBandRows),
                                           std::max(1, gpu.multiprocessors / tiling.slices));
  return WithModelType(args.type, [&]<typename T>(std::type_identity<T>) {
    const std::array kernels = {LinearKernel<T, 1>, LinearKernel<T, 2>, LinearKernel<T, 3>,
                                LinearKernel<T, kMostStrips>};
    return Launch(kernels[tiling.strips - 1],
                  {blocks * tiling.slices, kWarps * kWarpSize, shared_bytes}, {context.stream},
                  args, tiling, panel_chunks);
  });
}

}  // namespace tilegraph::kernels::cuda
