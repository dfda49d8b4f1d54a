#include "kernels/plan/tasks.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <queue>

#include "kernels/format/arithmetic.h"

namespace tilegraph::kernels {
namespace {

// Tensor Cores round their sums towards zero. The 16-bit types bear that for so many stages.
constexpr int kMostStages = 1024;
constexpr int kFewestQueuedStages = 32;
constexpr int kMostDealtStages = 128;  // to one block

// Costs count in stages that have one tile, as measured on an H100.
constexpr double kTaskCost = 3;
constexpr double kLeastCost = 2;  // of a part that is cut from a window
double CostOf(const Tiles::Contents& stage) {
  return 1 + 0.25 * (std::popcount(stage.bands) - 1) + 0.0007 * stage.blocks;
}

// Some stages of a window. With none, it only keeps later tasks in their turn.
struct Part {
  int32_t window = 0, begin = 0, end = 0;
};

Part WholeWindow(const Tiles& tiles, int32_t window) {
  return {window, tiles.first_stages[window], tiles.first_stages[window + 1]};
}

// The first place from `end` on where `part` can be cut: all parcels of a stage stay together.
int32_t CutOf(const Tiles& tiles, const Part& part, int32_t end) {
  while (end < part.end && tiles.stages[end - 1].contents.bands == 0) ++end;
  return std::min(end, part.end);
}

Schedule ScheduleOf(const Csr& matrix, const Tiles& tiles, std::span<const Part> parts,
                    std::span<const SplitRow> split_rows) {
  const size_t height = tiles.window_rows;
  Schedule schedule{.rows = std::vector<Tiles::Row>(parts.size() * height, {-1, 0}),
                    .split_rows = {split_rows.begin(), split_rows.end()}};
  std::vector<std::vector<size_t>> tasks_of(tiles.windows());
  for (const auto [window, begin, end] : parts) {
    if (begin < end) tasks_of[window].push_back(schedule.tasks.size());
    schedule.tasks.push_back({begin, end - begin});
  }
  for (size_t i = 0; i < tiles.rows.size(); ++i) {
    const std::vector<size_t>& tasks = tasks_of[i / height];
    const int32_t row = tiles.rows[i], entries = std::ssize(matrix.Row(row));
    int32_t destination = row;
    if (const int32_t partials = std::ssize(tasks); partials > 1) {
      const int32_t first = CountPartials(schedule.split_rows);
      schedule.split_rows.push_back({row, first, partials, entries});
      destination = matrix.rows + first;
    }
    for (const size_t task : tasks) {
      schedule.rows[task * height + i % height] = {destination++, entries};
    }
  }
  return schedule;
}

struct Hand {
  std::vector<Part> parts;
  double cost = 0;
};

// Gives the costliest part that is left to the emptiest hand, and cuts it if the hand would then
// cost more than `capacity`. None if the hands cannot hold all.
std::optional<std::vector<Hand>> Deal(const Tiles& tiles, std::span<const double> cost_before,
                                      int hand_count, double capacity) {
  const auto cost_of = [&](Part part) { return cost_before[part.end] - cost_before[part.begin]; };
  std::priority_queue left([&](Part a, Part b) { return cost_of(a) < cost_of(b); },
                           std::vector<Part>());
  for (int32_t window = 0; window < tiles.windows(); ++window) {
    left.push(WholeWindow(tiles, window));
  }
  std::vector<Hand> hands(hand_count);
  while (!left.empty()) {
    Part part = left.top();
    left.pop();
    Hand& hand = *std::ranges::min_element(hands, {}, &Hand::cost);
    const double room = capacity - hand.cost - kTaskCost;
    if (cost_of(part) > room) {
      if (room < kLeastCost) return std::nullopt;
      const int32_t past = std::ranges::upper_bound(cost_before, cost_before[part.begin] + room) -
                           cost_before.begin();
      const int32_t cut = CutOf(tiles, part, std::max(past - 1, part.begin + 1));
      if (cut < part.end) left.push({part.window, cut, part.end});
      part.end = cut;
    }
    hand.parts.push_back(part);
    hand.cost += cost_of(part) + kTaskCost;
  }
  return hands;
}

}  // namespace

bool FillsAQueue(int64_t stages, int64_t windows, int blocks) {
  return stages + kTaskCost * windows > 1.0 * kMostDealtStages * blocks;
}

Schedule QueueTasks(const Csr& matrix, const Tiles& tiles, int blocks,
                    std::span<const SplitRow> split_rows) {
  std::vector<Part> parts;
  for (int32_t window = 0; window < tiles.windows(); ++window) {
    Part rest = WholeWindow(tiles, window);
    // Tasks get shorter towards the end.
    const int64_t longest = std::clamp<int64_t>((std::ssize(tiles.stages) - rest.begin) / blocks,
                                                kFewestQueuedStages, kMostStages);
    const int32_t length =
        DivideUp(rest.end - rest.begin, DivideUp(rest.end - rest.begin, longest));
    for (; rest.begin < rest.end; rest.begin = parts.back().end) {
      parts.push_back({window, rest.begin, CutOf(tiles, rest, rest.begin + length)});
    }
  }
  return ScheduleOf(matrix, tiles, parts, split_rows);
}

Schedule DealTasks(const Csr& matrix, const Tiles& tiles, int hands,
                   std::span<const SplitRow> split_rows) {
  std::vector<double> cost_before = {0};
  for (const Tiles::Stage& stage : tiles.stages) {
    cost_before.push_back(cost_before.back() + CostOf(stage.contents));
  }
  double capacity = (cost_before.back() + kTaskCost * tiles.windows()) / hands;
  std::optional<std::vector<Hand>> dealt;
  while (!(dealt = Deal(tiles, cost_before, hands, capacity))) capacity *= 1.02;

  std::vector<Part> parts;
  for (size_t hand = 0; hand < dealt->size(); ++hand) {
    const std::vector<Part>& own = (*dealt)[hand].parts;
    parts.resize(std::max(parts.size(), own.size() * hands));
    for (size_t round = 0; round < own.size(); ++round) parts[round * hands + hand] = own[round];
  }
  return ScheduleOf(matrix, tiles, parts, split_rows);
}

}  // namespace tilegraph::kernels
