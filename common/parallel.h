#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace tilegraph {

// Runs task(0) to task(count - 1) on all cores, starting them in order. It needs no OpenMP, which
// the client does without.
void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task);

// The same for task(begin, end) over 0..count, cut at the multiples of `step`.
void ParallelFor(int64_t count, int64_t step, absl::FunctionRef<void(int64_t, int64_t)> task);

}  // namespace tilegraph
