#pragma once

#include "absl/time/time.h"

// How the process ends on SIGTERM or SIGINT.

namespace tilegraph::base {

// Call it before any thread is started. A signal then ends the process at once, with status 0.
void TakeStopSignals();

// From now on a signal lets the process finish by itself. If it has not within `grace`, or SIGINT
// follows, it ends with status 1.
void AllowGracefulStop(absl::Duration grace);

void WaitForStopSignal();

}  // namespace tilegraph::base
