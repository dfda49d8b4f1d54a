#include "kernels/cuda/device_layout.h"

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>

#include "absl/functional/function_ref.h"
#include "kernels/cuda/check.h"
#include "kernels/format/arithmetic.h"
#include "kernels/format/if_weighted.h"

namespace tilegraph::kernels::cuda {
namespace {

constexpr int kMaxWidth = 1 << 27;  // the kernels count a row's bytes in 32 bits

// Copies several arrays into one allocation.
class Upload {
 public:
  // `pointer` is set by Run, and stays null for an empty array.
  template <typename T, typename Pointee>
  void Add(const std::vector<T>& array, const Pointee*& pointer) {
    if (array.empty()) return;
    parts_.push_back({array.data(), array.size() * sizeof(T), bytes_,
                      [&pointer](const void* at) { pointer = static_cast<const Pointee*>(at); }});
    bytes_ += RoundUp(parts_.back().bytes, kGatherSliceBytes);
  }

  absl::StatusOr<std::shared_ptr<void>> Run(const Context& context) const {
    std::shared_ptr<void> memory = context.allocate(bytes_);
    for (const Part& part : parts_) {
      void* to = static_cast<char*>(memory.get()) + part.offset;
      TG_CUDA(cudaMemcpyAsync(to, part.data, part.bytes, cudaMemcpyHostToDevice, context.stream));
      part.point_to(to);
    }
    TG_CUDA(cudaStreamSynchronize(context.stream));
    return memory;
  }

  int64_t bytes() const { return bytes_; }

 private:
  struct Part {
    const void* data;
    size_t bytes;
    int64_t offset;
    std::function<void(const void*)> point_to;
  };
  std::vector<Part> parts_;
  int64_t bytes_ = 0;
};

// Hands `launch` X as it is, or a packed copy.
absl::Status WithSource(const Product& product, bool pack, bool for_tiles, const Context& context,
                        const Queue& queue, absl::FunctionRef<absl::Status(const Source&)> launch) {
  const SpmmArgs& args = product.args;
  const uint32_t row_bytes = pack ? PackedRowBytes(args) : args.width * SizeOf(args.type);
  if (!pack) return launch({args.x, row_bytes});
  const std::shared_ptr<void> copy = context.allocate(size_t{row_bytes} * product.cols);
  TG_RETURN_IF_ERROR(Pack(product, copy.get(), row_bytes, for_tiles, queue));
  return launch({copy.get(), row_bytes});
}

absl::Status RunTiles(const Product& product, DeviceTiles tiles, const TileLaunch& launch,
                      Family family, const Context& context, const Queue& queue) {
  constexpr std::array kByFamily = {MultiplyTilesVolta, MultiplyTilesTuring, MultiplyTilesAmpere,
                                    MultiplyTilesHopper};
  if (!product.args.weighted) tiles.parcels = nullptr;
  std::shared_ptr<void> counter;
  if (launch.queued) {
    counter = context.allocate(sizeof(uint32_t));
    tiles.jobs_taken = static_cast<uint32_t*>(counter.get());
    TG_RETURN_IF_ERROR(ClearCounter(tiles.jobs_taken, queue));
  }
  return WithSource(product, launch.pack, true, context, queue, [&](const Source& x) {
    return kByFamily[static_cast<size_t>(family)](product, tiles, x, launch, queue);
  });
}

absl::Status RunProgram(const Product& product, DeviceProgram program, const LayoutSummary& summary,
                        const Gpu& gpu, const Context& context, const Queue& queue) {
  if (!product.args.weighted) program.values = nullptr;
  const auto run = [&](auto kernel, const auto& launch) {
    return WithSource(product, launch.pack, false, context, queue,
                      [&](const Source& x) { return kernel(product, program, x, launch, queue); });
  };
  return IsNarrow(product.args) ? run(GatherNarrow, PlanNarrow(summary, product.args, gpu))
                                : run(Gather, PlanGather(summary, product.args, gpu));
}

}  // namespace

absl::StatusOr<DeviceLayout> DeviceLayout::Build(const Csr& matrix, const LayoutPlan& plan,
                                                 const Context& context) {
  const Layout built = BuildLayout(matrix, plan);
  const auto& [tiles, schedules, program, last_uses] = built;
  DeviceLayout layout;
  layout.summary_ = Summarize(matrix, plan, built);
  layout.program_.bundles = layout.summary_.bundles;
  layout.tile_cells_ = 32 * std::ssize(tiles.bitmaps);
  layout.program_.bundle_words = plan.gather_shape.bundle_steps * GatherProgram::kStrands;
  layout.program_.value_type = matrix.view().value_type;

  Upload upload;
  TilesView shared;
  upload.Add(tiles.stages, shared.stages);
  upload.Add(tiles.bitmaps, shared.bitmaps);
  upload.Add(tiles.parcels, shared.parcels);
  layout.schedules_.reserve(schedules.size());
  for (const auto& [tasks, rows, split_rows] : schedules) {
    Tasks& own = layout.schedules_.emplace_back();
    own.tiles.task_count = std::ssize(tasks);
    own.tiles.stage_count = std::ssize(tiles.stages);
    own.tiles.window_rows = tiles.window_rows;
    own.tiles.weight_unit = plan.weight_scale.unit;
    std::ranges::copy(tasks | std::views::take(DeviceTiles::kFirstTasks), own.tiles.first_tasks);
    own.split_row_count = std::ssize(split_rows);
    own.partials = CountPartials(split_rows);
    for (const SplitRow& row : split_rows)
      own.most_partials = std::max(own.most_partials, row.partials);
    upload.Add(tasks, own.tiles.tasks);
    upload.Add(rows, own.tiles.rows);
    upload.Add(split_rows, own.split_rows);
  }
  upload.Add(program.bundle_offsets, layout.program_.bundle_offsets);
  upload.Add(last_uses, layout.program_.last_uses);
  upload.Add(program.words, layout.program_.words);
  IfWeighted(program.values,
             [&](const auto& values) { upload.Add(values, layout.program_.values); });
  TG_ASSIGN_OR_RETURN(layout.memory_, upload.Run(context));
  layout.bytes_ = upload.bytes();
  for (Tasks& own : layout.schedules_) {
    own.tiles.stages = shared.stages;
    own.tiles.bitmaps = shared.bitmaps;
    own.tiles.parcels = shared.parcels;
  }
  return layout;
}

absl::Status DeviceLayout::Multiply(const SpmmArgs& args, const Gpu& gpu,
                                    const Context& context) const {
  if (summary_.rows == 0 || args.width == 0) return absl::OkStatus();
  if (args.width > kMaxWidth) return Invalid("the width ", args.width, " is over ", kMaxWidth);
  const int32_t padded_width = RoundUp(args.width, kPacketBytes / SizeOf(args.type));
  const int64_t sum_bytes = std::max(SizeOf(args.type), 4);
  const TileLaunch tile_launch = PlanTiles(summary_, args, gpu);
  const Tasks& schedule = schedules_[tile_launch.in_pairs ? 1 : 0];
  const auto partials = context.allocate(sum_bytes * schedule.partials * padded_width);
  const bool plain_stores =
      padded_width == args.width && args.reduce == Reduce::kSum && args.StoresAsIs();
  const Product product{args,         summary_.rows,  summary_.cols,
                        padded_width, partials.get(), plain_stores};
  // Only Hopper's code is certain to hold the instructions that overlapping needs.
  const Queue queue{context.stream, gpu.family == Family::kHopper};
  if (schedule.tiles.task_count > 0) {
    TG_RETURN_IF_ERROR(RunTiles(product, schedule.tiles, tile_launch, gpu.family, context, queue));
  }
  if (program_.bundles > 0) {
    TG_RETURN_IF_ERROR(RunProgram(product, program_, summary_, gpu, context, queue));
  }
  return Combine(product, schedule.split_rows, schedule.split_row_count,
                 PlanCombineTeam(schedule.split_row_count, schedule.most_partials, args), queue);
}

}  // namespace tilegraph::kernels::cuda
