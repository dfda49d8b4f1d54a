#pragma once

#include <vector>

#include "kernels/format/tiles.h"
#include "kernels/plan/gpu.h"
#include "kernels/plan/locality.h"

namespace tilegraph::kernels {

// Puts windows in the order of their launch, and says how many tasks share each, so that all
// multiprocessors finish together.
std::vector<Window> ShareOut(std::vector<RowGroup> windows, bool weighted, const Gpu& gpu);

}  // namespace tilegraph::kernels
