#include "kernels/plan/tasks.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <ranges>

#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels {
namespace {

// Tensor Cores round their sums towards zero, so a task is kept too short for that to build up.
// Sums of plain bfloat16 are mostly exact, and those of weighted ones are not.
constexpr int kMaxWeightedStages = 20;

constexpr int kFewestStages = 6;
constexpr int kFewestStagesOfLargeGraphs = 48;
constexpr int kFewWaves = 8;
// What a task costs besides its stages, in stages, and what it costs more if it writes partials.
constexpr double kTaskCost = 6, kPartialsCost = 2;

int64_t StagesOf(const RowGroup& window) {
  return std::max<int64_t>(1, DivideUp(window.columns, Tiles::kStageColumns));
}
int PartsOf(const RowGroup& window, int64_t most_stages) {
  return DivideUp(StagesOf(window), most_stages);
}
double CostOfPart(const RowGroup& window, int64_t most_stages) {
  const int parts = PartsOf(window, most_stages);
  return 1.0 * StagesOf(window) / parts + kTaskCost + (parts > 1 ? kPartialsCost : 0);
}

void SortLongestFirst(std::span<RowGroup> windows, int64_t most_stages) {
  std::ranges::stable_sort(windows, std::greater(),
                           [&](const RowGroup& window) { return CostOfPart(window, most_stages); });
}

// When the last task ends, if each goes to the first of `places` that is free.
double TimeOf(std::vector<RowGroup> windows, int64_t most_stages, int places) {
  SortLongestFirst(windows, most_stages);
  std::priority_queue free_at(std::greater<>{}, std::vector<double>(places));
  double end = 0;
  for (const RowGroup& window : windows) {
    for (int part = 0; part < PartsOf(window, most_stages); ++part) {
      const double done = free_at.top() + CostOfPart(window, most_stages);
      free_at.pop();
      free_at.push(done);
      end = std::max(end, done);
    }
  }
  return end;
}

Window Shared(const RowGroup& window, int64_t most_stages) {
  return {{window.rows.begin(), window.rows.end()}, PartsOf(window, most_stages)};
}

}  // namespace

std::vector<Window> ShareOut(std::vector<RowGroup> windows, bool weighted, const Gpu& gpu) {
  const int limit = weighted ? kMaxWeightedStages : Tiles::kMaxTaskStages;
  // The tasks that run at once at a usual width: on two slices each, or four where PlanTiles
  // prefers narrow ones.
  const bool narrow = gpu.family == Family::kHopper && !weighted;
  const int places = std::max(1, gpu.multiprocessors / (narrow ? 2 : 1));
  int64_t remaining = 0;
  for (const RowGroup& window : windows) remaining += StagesOf(window);

  std::vector<Window> shared;
  if (std::ssize(windows) <= kFewWaves * places && remaining <= int64_t{places} * limit) {
    // So small a graph stays in L2 in any order, and there is the time to try each length of task.
    const auto lengths = std::views::iota(kFewestStages, limit + 1);
    const int best = *std::ranges::min_element(
        lengths, {}, [&](int stages) { return TimeOf(windows, stages, places); });
    SortLongestFirst(windows, best);
    for (const RowGroup& window : windows) shared.push_back(Shared(window, best));
    return shared;
  }
  for (const RowGroup& window : windows) {  // tasks get shorter towards the end
    const int64_t longest =
        std::max<int64_t>(remaining / (2 * gpu.multiprocessors), kFewestStagesOfLargeGraphs);
    shared.push_back(Shared(window, std::min<int64_t>(longest, limit)));
    remaining -= StagesOf(window);
  }
  return shared;
}

}  // namespace tilegraph::kernels
