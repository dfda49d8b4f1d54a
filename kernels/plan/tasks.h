#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/format/csr.h"
#include "kernels/format/split_row.h"
#include "kernels/format/tiles.h"

namespace tilegraph::kernels {

// The windows of some Tiles, cut into tasks and ordered so that all blocks finish together.
struct Schedule {
  std::vector<Tiles::Task> tasks;
  std::vector<Tiles::Row> rows;  // a window's worth for each task
  std::vector<SplitRow> split_rows;
};

// So much work lets the blocks take their tasks from a queue, whose counter has to be cleared
// first.
bool FillsAQueue(int64_t stages, int64_t windows, int blocks);

// Keeps the windows' order, so that all blocks work on one stretch of rows, which suits L2. Rows
// that are split come after `split_rows`.
Schedule QueueTasks(const Csr& matrix, const Tiles& tiles, int blocks,
                    std::span<const SplitRow> split_rows);

// Gives each of `hands` an equal share, if they take the tasks in turn as cards are dealt.
Schedule DealTasks(const Csr& matrix, const Tiles& tiles, int hands,
                   std::span<const SplitRow> split_rows);

}  // namespace tilegraph::kernels
