#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/product.h"
#include "kernels/cuda/stage.cuh"

// A task's stages pass through a ring of slots in shared memory, several ahead of their use.
namespace tilegraph::kernels::cuda {

// Besides its rows of X, a stage brings its tiles, and the columns of the stage that is requested
// when it has arrived.
template <int kSliceBytes, int kDepth>
struct StageRing {
  using Layout = StageLayout<kSliceBytes>;
  struct Indices {
    uint32_t words[Tiles::kStrips * Tiles::kStripWords];
    int32_t later_columns[Tiles::kStageColumns];
  };
  char x[kDepth][Layout::kBytes];
  Indices indices[kDepth];

  // Steps round the ring. Addresses are of shared memory.
  class Slot {
   public:
    __device__ Slot(StageRing& ring, uint32_t index)
        : ring_(Uniform(SharedAddress(&ring))), index_(index) {}
    __device__ void Advance() { index_ = index_ + 1 == kDepth ? 0 : index_ + 1; }
    __device__ uint32_t x() const { return ring_ + index_ * Layout::kBytes; }
    __device__ uint32_t words() const {
      return ring_ + sizeof(StageRing::x) + index_ * sizeof(Indices);
    }
    __device__ uint32_t later_columns() const { return words() + sizeof(Indices::words); }

   private:
    uint32_t ring_, index_;
  };
};

// Tells, stage after stage, whether a strip has a tile.
class TileCursor {
 public:
  __device__ explicit TileCursor(const Tiles::Strip& strip)
      : strip_(strip), bits_(__ldg(strip.tiled)) {}

  __device__ bool HasTile(uint32_t stage) {
    if (stage % 32 == 0 && stage > 0) bits_ = __ldg(strip_.tiled + stage / 32);
    return (bits_ >> stage % 32 & 1) != 0;
  }

 private:
  const Tiles::Strip& strip_;
  uint32_t bits_;
};

// One of the kThreads threads that keep kAhead stages on their way into a ring.
template <typename Ring, int kThreads, int kAhead, bool kSplit>
class RingFiller {
  using Layout = typename Ring::Layout;
  // Threads a multiple of eight rows apart see the same permutation, so one offset serves all.
  static constexpr int kRowStep = kThreads / Layout::kPackets;
  static constexpr int kRowsPerThread = Tiles::kStageColumns / kRowStep;
  static constexpr int kStripPackets = 4 * Tiles::kStripWords / kPacketBytes;
  static constexpr int kWordPackets = sizeof(Ring::Indices::words) / kPacketBytes;
  static constexpr int kStageBytes = sizeof(Ring::Indices::later_columns);
  static_assert(kRowStep % 8 == 0 && kWordPackets <= kThreads);

 public:
  // Requests the first stages, and waits for one.
  __device__ RingFiller(Ring& ring, const DeviceTiles& tiles, BlockPlace place,
                        const Source& source, uint32_t last_packet)
      : RingFiller(
            ring, tiles, tiles.tasks[place.part],
            tiles.StripOf(place.part, Thread() % kWordPackets / kStripPackets * Tiles::kStripRows),
            source,
            // Threads past the width repeat the row's last packet. Its sums are never stored.
            min((place.slice * Layout::kPackets + Thread() % Layout::kPackets) * kPacketBytes,
                last_packet)) {}

  // Reuses the oldest slot, which every thread must have finished with, and waits for the stage
  // after `stage`.
  __device__ void Advance(int stage) {
    if (stage + 1 == stages_) return;
    int32_t columns[kRowsPerThread];
#pragma unroll
    for (int i = 0; i < kRowsPerThread; ++i) {
      columns[i] = LoadShared<uint32_t>(arrived_.later_columns() + 4 * (FirstRow() + i * kRowStep));
    }
    Request(stage + kAhead, columns);
    arrived_.Advance();
    Receive();
  }

 private:
  __device__ RingFiller(Ring& ring, const DeviceTiles& tiles, const Tiles::Task& task,
                        const Tiles::Strip& strip, const Source& source, uint32_t packet_offset)
      : tiles_(tiles),
        source_(source),
        arrived_(ring, 0),
        free_(arrived_),
        cursor_(strip),
        first_stage_(task.first_stage),
        stages_(task.stages),
        next_tile_(strip.first_tile),
        x_(Pinned(static_cast<const char*>(source.x) + packet_offset)),
        offset_(Pinned(Layout::OffsetOf(FirstRow(), Thread() % Layout::kPackets))) {
    int32_t first[kAhead][kRowsPerThread];
#pragma unroll
    for (int stage = 0; stage < kAhead; ++stage) {
      const int32_t* columns = ColumnsOf(min(stage, stages_ - 1)) + FirstRow();
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i) first[stage][i] = __ldg(columns + i * kRowStep);
    }
    AwaitEarlierKernels();
#pragma unroll
    for (int stage = 0; stage < kAhead; ++stage) Request(stage, first[stage]);
    Receive();
  }

  __device__ static uint32_t Thread() { return threadIdx.x % kThreads; }
  __device__ static int FirstRow() { return Thread() / Layout::kPackets; }
  __device__ const int32_t* ColumnsOf(int stage) const {
    return RowAt(tiles_.columns, first_stage_ + stage, kStageBytes);
  }
  __device__ uint32_t PacketIn(const typename Ring::Slot& slot, int i) const {
    return slot.x() + offset_ + i * kRowStep * Layout::kPanelRowBytes;
  }

  __device__ void Request(int stage, const int32_t (&columns)[kRowsPerThread]) {
    if (stage < stages_) {
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i) {
        CopyAsync(PacketIn(free_, i), RowAt(x_, columns[i], source_.row_bytes));
      }
      const uint32_t own = Thread() * kPacketBytes;
      if (cursor_.HasTile(stage) && Thread() < kWordPackets) {
        const uint32_t* words = RowAt(tiles_.bitmaps, next_tile_++, 4 * Tiles::kStripWords);
        CopyAsync(free_.words() + own, RowAt(words, Thread() % kStripPackets, kPacketBytes));
      }
      if (own < kStageBytes && stage + kAhead < stages_) {
        CopyAsync(free_.later_columns() + own,
                  RowAt(ColumnsOf(stage + kAhead), Thread(), kPacketBytes));
      }
      free_.Advance();
    }
    CloseCopyGroup();
  }

  // Waits for this thread's part of the oldest stage in flight, and splits its floats if asked to.
  __device__ void Receive() {
    AwaitCopies<kAhead - 1>();
    if constexpr (kSplit) {
      uint4 packets[kRowsPerThread];
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i)
        packets[i] = LoadShared<uint4>(PacketIn(arrived_, i));
#pragma unroll
      for (int i = 0; i < kRowsPerThread; ++i)
        StoreShared(PacketIn(arrived_, i), SplitFloats(packets[i]));
    }
  }

  const DeviceTiles& tiles_;
  const Source& source_;
  typename Ring::Slot arrived_, free_;
  TileCursor cursor_;  // of the strip whose words this thread copies
  const int first_stage_, stages_;
  int32_t next_tile_;
  const char* const x_;
  const uint32_t offset_;
};

}  // namespace tilegraph::kernels::cuda
