#pragma once

#include "kernels/cuda/handoff.cuh"
#include "kernels/cuda/product.h"
#include "kernels/cuda/stage.cuh"

// A block's stages pass through rings in shared memory, in one stream that runs on from task to
// task. Each step on their way has warps of its own, so that none waits for another's latency:
//
//   ListStages   takes jobs, and fetches the descriptions of their stages
//   LoadStages   requests each stage's rows of X and its share of the matrix
//   ReadyStages  splits float32 once it has landed, and shows it to the Tensor Cores
//
// One warp is too slow for either of the last two, so teams take turns.
namespace tilegraph::kernels::cuda {

inline constexpr int kTeams = 2;
inline constexpr int kReadiersPerTeam = 2;

// What a stage is part of.
struct alignas(kPacketBytes) StageTag {
  int32_t task;
  int32_t slice;
  int32_t stages;  // of the task; none ends the stream
  uint32_t bands;
};

template <int kSliceBytes, typename StripReader, int kSlots>
struct StageRing {
  using Layout = StageLayout<kSliceBytes>;
  using Strips = StripReader;
  static constexpr int kListings = 16;
  using Slot = Turn<kSlots>;
  using Listing = Turn<kListings>;
  // A team that saw only some of a place's laps could take one for another.
  static_assert(kSlots % kTeams == 0 && kListings % kTeams == 0);

  char x[kSlots][Layout::kBytes];
  typename Strips::Cargo cargo[kSlots];
  StageTag tags[kSlots];
  Handoff<kSlots, 1, /*kCopies=*/true> landed;
  Handoff<kSlots, kReadiersPerTeam> ready;
  Handoff<kSlots, Tiles::kStrips> emptied;

  Tiles::Stage listed_stages[kListings];
  StageTag listed_tags[kListings];
  Handoff<kListings, 1, /*kCopies=*/true> listed;
  Handoff<kListings, 1> unlisted;

  template <int kBlockWarps>
  __device__ void SetUp(int warp) {
    [warp](auto&... each) { (each.template SetUp<kBlockWarps>(warp), ...); }(
        listed, unlisted, landed, ready, emptied);
    __syncthreads();
  }
};

// For a small graph, whose listers then find them in L2 once the ring is set up.
__device__ inline void PrefetchStages(const DeviceTiles& tiles) {
  const uint32_t requests = tiles.stage_count * sizeof(Tiles::Stage) / kPrefetchBytes;
#pragma unroll 1
  for (uint32_t i = threadIdx.x * gridDim.x + blockIdx.x; i < requests;
       i += blockDim.x * gridDim.x) {
    PrefetchLine(RowAt(tiles.stages, i, kPrefetchBytes));
  }
}

template <typename Ring>
__device__ void ListStages(Ring& ring, const DeviceTiles& tiles, const TileJobs& jobs) {
  typename Ring::Listing listing;
  const auto list = [&](StageTag tag, const Tiles::Stage* stage) {
    ring.unlisted.Await(listing.LapBefore());
    if (Lane() == 0) ring.listed_tags[listing.place] = tag;
    if (Lane() < sizeof(Tiles::Stage) / kPacketBytes) {
      CopyAsync(SharedAddress(&ring.listed_stages[listing.place]) + Lane() * kPacketBytes,
                RowAt(stage, Lane(), kPacketBytes));
    }
    ring.listed.Arrive(listing);
    listing.Advance();
  };
  // A job is taken no earlier than it is listed, so that the last ones go to the idlest blocks.
  const auto job_after = [&](uint32_t job) -> uint32_t {
    if (tiles.jobs_taken == nullptr) return job + gridDim.x;
    AwaitEarlierKernels();
    return Uniform(Lane() == 0 ? atomicAdd(tiles.jobs_taken, 1) : 0) + gridDim.x;
  };
  for (uint32_t job = blockIdx.x; job < jobs.count; job = job_after(job)) {
    const uint32_t group = job / jobs.slices_together;
    const int part = group % tiles.task_count;
    const int slice = group / tiles.task_count * jobs.slices_together + job % jobs.slices_together;
    Tiles::Task task = tiles.first_tasks[min(part, DeviceTiles::kFirstTasks - 1)];
    if (part >= DeviceTiles::kFirstTasks) task = tiles.tasks[part];
    const int row = Lane() * kPrefetchBytes / sizeof(Tiles::Row);
    if (row < tiles.window_rows) PrefetchLine(tiles.rows + int64_t{part} * tiles.window_rows + row);
#pragma unroll 1
    for (int i = 0; i < task.stages; ++i) {
      list({part, slice, task.stages}, tiles.stages + task.first_stage + i);
    }
  }
  // The end is marked on a real stage, since a multiplier reads a stage before it looks at its tag.
#pragma unroll 1
  for (int team = 0; team < kTeams; ++team) list({}, tiles.stages);
}

// What lies past `used_bytes` of a row is left as it is. Its sums are never stored.
template <typename Ring>
__device__ void LoadStages(Ring& ring, int team, const DeviceTiles& tiles, const Source& source,
                           uint32_t used_bytes) {
  using Layout = typename Ring::Layout;
  // A thread copies one packet of each panel, from runs of four rows.
  constexpr int kRunRows = 4, kRunsAtOnce = kWarpSize / Layout::kPanelPackets;
  constexpr int kRuns = Tiles::kStageColumns / kRunRows / kRunsAtOnce;
  using Run = Lanes<int32_t, kRunRows>;
  const int first_run = Lane() / Layout::kPanelPackets, packet = Lane() % Layout::kPanelPackets;
  uint32_t offsets[kRunRows];
#pragma unroll
  for (int i = 0; i < kRunRows; ++i) {
    offsets[i] = Pinned(Layout::OffsetOf(kRunRows * first_run + i, packet));
  }

  typename Ring::Listing listing{team};
  for (typename Ring::Slot slot{team};; slot.Advance(kTeams), listing.Advance(kTeams)) {
    ring.listed.Await(listing);
    const Tiles::Stage& stage = ring.listed_stages[listing.place];
    const Tiles::Contents contents = stage.contents;
    StageTag tag = ring.listed_tags[listing.place];
    tag.bands = tag.stages > 0 ? contents.bands : 0;
    Run runs[kRuns];
#pragma unroll
    for (int r = 0; r < kRuns; ++r) {
      runs[r] = reinterpret_cast<const Run*>(stage.columns)[first_run + r * kRunsAtOnce];
    }
    ring.unlisted.Arrive(listing);

    const uint32_t first_byte = (tag.slice * Layout::kPackets + packet) * kPacketBytes;
    const char* x = Pinned(static_cast<const char*>(source.x) + first_byte);
    ring.emptied.Await(slot.LapBefore());
    if (Lane() == 0) ring.tags[slot.place] = tag;
    Ring::Strips::Request(tiles, contents, ring.cargo[slot.place]);
#pragma unroll
    for (int panel = 0; panel < Layout::kPanels; ++panel) {
      const int skipped = panel * Layout::kPanelRowBytes;
      if (tag.bands == 0 || first_byte + skipped >= used_bytes) break;
      const uint32_t to = SharedAddress(ring.x[slot.place]) + panel * Layout::kPanelBytes;
#pragma unroll
      for (int r = 0; r < kRuns; ++r) {
#pragma unroll
        for (int i = 0; i < kRunRows; ++i) {
          CopyAsync(to + offsets[i] + r * kRunsAtOnce * kRunRows * Layout::kPanelRowBytes,
                    RowAt(x, runs[r].at[i], source.row_bytes) + skipped);
        }
      }
    }
    ring.landed.Arrive(slot);
    if (tag.stages == 0) return;
  }
}

template <typename Mma, typename Ring>
__device__ void ReadyStages(Ring& ring, int team, int member, bool split) {
  constexpr int kPackets = Ring::Layout::kBytes / kPacketBytes / kWarpSize / kReadiersPerTeam;
  constexpr int kAtOnce = kPackets < 8 ? kPackets : 8;
  for (typename Ring::Slot slot{team};; slot.Advance(kTeams)) {
    ring.landed.Await(slot);
    const StageTag tag = ring.tags[slot.place];
    uint4* own = reinterpret_cast<uint4*>(ring.x[slot.place]) + member * kPackets * kWarpSize;
    if (split && tag.bands != 0) {
#pragma unroll
      for (int first = 0; first < kPackets; first += kAtOnce) {
        uint4 packets[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) packets[i] = own[(first + i) * kWarpSize + Lane()];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          own[(first + i) * kWarpSize + Lane()] = SplitFloats(packets[i]);
        }
      }
    }
    Mma::PublishStage();
    ring.ready.Arrive(slot);
    if (tag.stages == 0) return;
  }
}

}  // namespace tilegraph::kernels::cuda
