#pragma once

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/stage.cuh"
#include "kernels/format/arithmetic.h"

// The Tensor Core kernel, written once for all families. A block takes one task on one slice of
// the width, and each of its eight warps 16 rows. A family supplies Mma<T, kSliceBytes>, in the
// shape of RowPairSums.
namespace tilegraph::kernels::cuda {

inline constexpr int kWarpRows = 16;
inline constexpr int kTileThreads = Tiles::kWindowRows / kWarpRows * kWarpSize;

// Brings a task's stages into a ring of buffers in shared memory, several ahead of their use.
// Besides its rows of X, a stage brings its tiles, and the columns of the stage that is requested
// when it has arrived.
template <int kSliceBytes>
class StageRing {
  using Layout = StageLayout<kSliceBytes>;
  static constexpr int kDepth = 4;
  // Threads a multiple of eight rows apart see the same permutation, so one offset serves all.
  static constexpr int kRowStep = kTileThreads / Layout::kPackets;
  static constexpr int kRowsPerThread = Tiles::kStageColumns / kRowStep;
  struct Indices {
    uint32_t tiles[2 * Tiles::kTileWords];
    int32_t later_columns[Tiles::kStageColumns];
  };

 public:
  struct Buffers {
    char x[kDepth][Layout::kBytes];
    Indices indices[kDepth];
  };

  // Requests the stages that fill all buffers but one.
  __device__ StageRing(Buffers& buffers, const DeviceTiles& tiles, const Tiles::Task& task,
                       const Source& source, int slice, uint32_t last_packet)
      : buffers_(buffers),
        stages_(task.stages),
        row_bytes_(source.row_bytes),
        // Threads past the width repeat the row's last packet. Its sums are never stored.
        x_(static_cast<const char*>(source.x) +
           min(slice * kSliceBytes + threadIdx.x % Layout::kPackets * kPacketBytes, last_packet)),
        offset_(Layout::OffsetOf(FirstRow(), threadIdx.x % Layout::kPackets)) {
    asm("" : "+l"(x_), "+r"(offset_));  // or the compiler works them out again for every stage
    const int32_t* columns = tiles.columns + int64_t{task.first_stage} * Tiles::kStageColumns;
    ChooseIndices(tiles, task, columns);
    int32_t first[kDepth - 1][kRowsPerThread];
#pragma unroll
    for (int stage = 0; stage < kDepth - 1; ++stage) {
      ReadColumns(columns + min(stage, stages_ - 1) * Tiles::kStageColumns, first[stage]);
    }
    AwaitEarlierKernels();
#pragma unroll
    for (int stage = 0; stage < kDepth - 1; ++stage) Request(stage, first[stage]);
  }

  // Reuses the buffer of the stage before `stage`, which every thread must have finished with.
  __device__ void Refill(int stage) {
    int32_t columns[kRowsPerThread];
    ReadColumns(IndicesOf(stage).later_columns, columns);
    Request(stage + kDepth - 1, columns);
  }

  // Waits for this thread's part of the oldest stage in flight, and splits its floats if asked to.
  template <bool kSplit>
  __device__ void Receive(int stage) {
    AwaitCopies<kDepth - 2>();
    if (kSplit && stage < stages_) Split(stage);
  }

  __device__ char* X(uint32_t stage) const { return buffers_.x[stage % kDepth]; }
  __device__ uint32_t Word(int stage) const { return IndicesOf(stage).tiles[threadIdx.x]; }

 private:
  __device__ static int FirstRow() { return threadIdx.x / Layout::kPackets; }
  __device__ Indices& IndicesOf(uint32_t stage) const { return buffers_.indices[stage % kDepth]; }
  __device__ char* Slot(int stage, int i) const {
    return X(stage) + offset_ + i * kRowStep * Layout::kPanelRowBytes;
  }

  // Thread t copies packet t of each stage's Indices, in the stages where that exists.
  __device__ void ChooseIndices(const DeviceTiles& tiles, const Tiles::Task& task,
                                const int32_t* columns) {
    constexpr int kTilePackets = Tiles::kTileWords * 4 / kPacketBytes;
    const int part = threadIdx.x / kTilePackets;
    const void* start = columns + (kDepth - 1) * Tiles::kStageColumns;
    if (part < 2) start = tiles.bitmaps + task.TileOf(part, 0) * Tiles::kTileWords;
    indices_ = static_cast<const char*>(start) + threadIdx.x % kTilePackets * kPacketBytes;
    indices_stride_ = 4 * (part < 2 ? Tiles::kTileWords : Tiles::kStageColumns);
    indices_begin_ = part == 1 ? task.lower_begin : 0;
    indices_end_ = part == 0 ? task.upper_end : part == 1 ? stages_ : stages_ - (kDepth - 1);
    if (threadIdx.x >= sizeof(Indices) / kPacketBytes) indices_end_ = 0;
  }

  __device__ static void ReadColumns(const int32_t* stage, int32_t (&columns)[kRowsPerThread]) {
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) columns[i] = stage[FirstRow() + i * kRowStep];
  }

  __device__ void Request(int stage, const int32_t (&columns)[kRowsPerThread]) {
    if (stage < stages_) {
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i)
        CopyAsync(Slot(stage, i), RowAt(x_, columns[i], row_bytes_));
    }
    if (stage >= indices_begin_ && stage < indices_end_) {
      CopyAsync(reinterpret_cast<char*>(&IndicesOf(stage)) + threadIdx.x * kPacketBytes,
                RowAt(indices_, stage, indices_stride_));
    }
    CloseCopyGroup();
  }

  __device__ void Split(int stage) {
    uint4 packets[kRowsPerThread];
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) packets[i] = *reinterpret_cast<uint4*>(Slot(stage, i));
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) {
      *reinterpret_cast<uint4*>(Slot(stage, i)) = SplitFloats(packets[i]);
    }
  }

  Buffers& buffers_;
  const int stages_;
  const uint32_t row_bytes_;
  const char* x_;
  int offset_;
  const char* indices_;
  int indices_stride_, indices_begin_, indices_end_;
};

// A tile's zeros turn one Inf or NaN in X into NaN in every row of the window. So a sum that is not
// finite is worked out again from the entries alone.
template <typename T>
__device__ __noinline__ Sums<T> SumEntryByEntry(const SpmmArgs& args, const DeviceTiles& tiles,
                                                int task_index, int window_row, int feature) {
  const Tiles::Task task = tiles.tasks[task_index];
  const int half = window_row / Tiles::kTileRows, row = window_row % Tiles::kTileRows;
  auto total = Lanes<double, kPacketSize<T>>::All(0);
  for (int stage = 0; stage < task.stages; ++stage) {
    if (!task.HasTile(half, stage)) continue;
    const uint32_t* tile = tiles.bitmaps + task.TileOf(half, stage) * Tiles::kTileWords;
    const int32_t* columns =
        tiles.columns + int64_t{task.first_stage + stage} * Tiles::kStageColumns;
#pragma unroll 1
    for (int k = 0; k < Tiles::kStageColumns; ++k) {
      if ((tile[Tiles::WordOf(row, k)] >> Tiles::BitOf(row, k) & 1) == 0) continue;
      const float scale = ScaleAt<T>(args.column_scale, columns[k]);
      const Sums<T> terms = Widen<T>(LoadFromRow<T>(args, args.x, columns[k], feature));
#pragma unroll
      for (int i = 0; i < kPacketSize<T>; ++i) total.at[i] += scale * terms.at[i];
    }
  }
  Sums<T> sums;
#pragma unroll
  for (int i = 0; i < kPacketSize<T>; ++i) sums.at[i] = total.at[i];
  return sums;
}

// A warp's sums pass through shared memory, so that each thread stores whole packets.
template <typename T, int kSliceBytes>
struct WarpResult {
  static constexpr int kFeatures = kSliceBytes / sizeof(T);
  static constexpr int kPackets = kSliceBytes / kPacketBytes;
  alignas(kPacketBytes) float sums[kWarpRows][kFeatures + kPacketSize<T>];  // padded for the banks

  // Returns whether all of the warp's sums are finite.
  template <typename Mma>
  __device__ bool Collect(const Mma& mma) {
    float probe = 0;
    mma.ForEachPair([&](int row, int column, float first, float second) {
      if constexpr (std::is_same_v<T, float>) {
        probe += sums[row][column / 2] = (first + second) / kTileOne;
      } else {
        reinterpret_cast<float2&>(sums[row][column]) = {first / kTileOne, second / kTileOne};
        probe += first + second;
      }
    });
    __syncwarp();
    return __all_sync(kWholeWarp, isfinite(probe));
  }

  // Calls visit(row of the warp, feature of Y, its packet of sums) for this thread's share.
  template <int kUnroll, typename Visit>
  __device__ void ForEachPacket(int slice, Visit visit) {
    const int lane = threadIdx.x % kWarpSize, within = lane % kPackets * kPacketSize<T>;
#pragma unroll kUnroll
    for (int first = 0; first < kWarpRows; first += kWarpSize / kPackets) {
      const int r = first + lane / kPackets;
      visit(r, slice * kFeatures + within, reinterpret_cast<Sums<T>&>(sums[r][within]));
    }
  }
};

// Thread r of the warp brings `own`, the warp's row r.
template <typename T, int kSliceBytes>
__device__ void StoreResult(WarpResult<T, kSliceBytes>& result, bool finite, const Product& product,
                            const DeviceTiles& tiles, const Tiles::Task& task, BlockPlace place,
                            Tiles::Row own) {
  const SpmmArgs& args = product.args;
  const int first_row = threadIdx.x / kWarpSize * kWarpRows;
  if (!finite) {
    result.template ForEachPacket<1>(place.slice, [&](int r, int feature, Sums<T>& sums) {
      float probe = 0;
      for (const float sum : sums.at) probe += sum;
      if (isfinite(probe) || feature >= args.width) return;
      sums = SumEntryByEntry<T>(args, tiles, place.part, first_row + r, feature);
    });
  }
  const auto store_each = [&]<int kUnroll>(std::integral_constant<int, kUnroll>, auto store) {
    result.template ForEachPacket<kUnroll>(place.slice, [&](int r, int feature, Sums<T> sums) {
      const int row = __shfl_sync(kWholeWarp, own.row, r);
      const int entries = __shfl_sync(kWholeWarp, own.entries, r);
      if (row >= 0 && feature < args.width) store(r, row, feature, sums, entries);
    });
  };
  constexpr std::integral_constant<int, 8> kWhole;
  if (task.parts > 1) {
    store_each(kWhole, [&](int r, int, int feature, const Sums<T>& sums, int) {
      PartialAt<T>(product, task.first_partial + (first_row + r) * task.parts, feature) = sums;
    });
  } else if (product.plain_stores) {
    store_each(kWhole, [&](int, int row, int feature, const Sums<T>& sums, int) {
      StoreToRow<T>(args, row, feature, sums, true);
    });
  } else {
    store_each(std::integral_constant<int, 2>(), [&](int, int row, int feature, const Sums<T>& sums,
                                                     int entries) {
      FinishRow<T>(args, row, feature, sums, entries, RowTerms<T>::Load(args, row, feature));
    });
  }
}

// kSplit: X is float32 as the caller gave it, and is split on its way through shared memory.
template <typename Mma, typename T, int kSliceBytes, bool kSplit>
__global__ void __launch_bounds__(kTileThreads, kSliceBytes == 256 ? 2 : 3)
    TileKernel(const __grid_constant__ Product product, const __grid_constant__ DeviceTiles tiles,
               const Source source, const TileLaunch launch, int slices) {
  if constexpr (Mma::kCompiled) {
    extern __shared__ __align__(1024) char shared[];  // NOLINT: sized at the launch
    const BlockPlace place = PlaceOfBlock(tiles.task_count, slices, launch.slice_by_slice);
    const int warp = threadIdx.x / kWarpSize;
    const Tiles::Task task = tiles.tasks[place.part];
    const Tiles::Row own_row = tiles.rows[int64_t{task.window} * Tiles::kWindowRows +
                                          warp * kWarpRows + threadIdx.x % kWarpRows];
    using Ring = StageRing<kSliceBytes>;
    Ring ring(*reinterpret_cast<typename Ring::Buffers*>(shared), tiles, task, source, place.slice,
              product.padded_width * sizeof(T) - kPacketBytes);
    const bool upper = Uniform(threadIdx.x / Tiles::kTileWords) == 0;
    const int first_tiled = upper ? 0 : task.lower_begin,
              end_tiled = upper ? task.upper_end : task.stages;
    // The warp's two halves ask for the two cache lines of each row's terms.
    const int first_feature =
        (place.slice * kSliceBytes + threadIdx.x % kWarpSize / kWarpRows * kSliceBytes / 2) /
        sizeof(T);
    if (!product.plain_stores && task.parts == 1 && own_row.row >= 0 &&
        first_feature < product.args.width) {
      RowTerms<T>::Prefetch(product.args, own_row.row, first_feature);
    }
    Mma mma;
    ring.template Receive<kSplit>(0);
    for (int stage = 0; stage < task.stages; ++stage) {
      Mma::PublishStage();
      __syncthreads();
      if (stage >= first_tiled && stage < end_tiled) mma.Multiply(ring.X(stage), ring.Word(stage));
      ring.Refill(stage);
      ring.template Receive<kSplit>(stage + 1);
      mma.AwaitProduct();
    }
    __syncthreads();
    auto& result = reinterpret_cast<WarpResult<T, kSliceBytes>*>(shared)[warp];
    StoreResult(result, result.Collect(mma), product, tiles, task, place, own_row);
  } else {
    __trap();
  }
}

template <template <typename, int> typename Mma, typename T, int kSliceBytes>
absl::Status LaunchTileSlices(const Product& product, const DeviceTiles& tiles,
                              const Source& source, const TileLaunch& launch, const Queue& queue) {
  constexpr bool kFloat = std::is_same_v<T, float>;
  using Instruction = Mma<std::conditional_t<kFloat, __nv_bfloat16, T>, kSliceBytes>;
  const auto kernel = launch.pack ? TileKernel<Instruction, T, kSliceBytes, false>
                                  : TileKernel<Instruction, T, kSliceBytes, kFloat>;
  const int64_t slices = DivideUp(int64_t{product.args.width} * sizeof(T), kSliceBytes);
  constexpr int kResultBytes = kTileThreads / kWarpSize * sizeof(WarpResult<T, kSliceBytes>);
  const Grid grid{tiles.task_count * slices, kTileThreads,
                  std::max(int{sizeof(typename StageRing<kSliceBytes>::Buffers)}, kResultBytes)};
  return Launch(kernel, grid, queue, product, tiles, source, launch, slices);
}

// `kAmpereOrLater` families take bfloat16 and float32, and have the memory for the widest slices.
template <template <typename, int> typename Mma, bool kAmpereOrLater>
absl::Status LaunchTiles(const Product& product, const DeviceTiles& tiles, const Source& source,
                         const TileLaunch& launch, const Queue& queue) {
  return WithElementType(product.args.type, [&]<typename T>(std::type_identity<T>) {
    if constexpr (std::is_same_v<T, __half> || (kAmpereOrLater && sizeof(T) <= 4)) {
      const auto launcher = launch.slice_bytes == 64    ? LaunchTileSlices<Mma, T, 64>
                            : launch.slice_bytes == 128 ? LaunchTileSlices<Mma, T, 128>
                                                        : LaunchTileSlices < Mma,
                 T, kAmpereOrLater ? 256 : 128 > ;
      return launcher(product, tiles, source, launch, queue);
    } else {
      return absl::InternalError("the tile kernel was handed a type that its family lacks");
    }
  });
}

}  // namespace tilegraph::kernels::cuda
