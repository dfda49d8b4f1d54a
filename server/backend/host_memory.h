#pragma once

namespace tilegraph::backend {

// Gives libtorch an allocator of host memory that puts large tensors on huge pages, and keeps the
// last few that were freed for the next of their size: faulting in a fresh one takes about as long
// as the product that fills it. What it keeps is at most a sixteenth of the host's memory.
void ReuseHostMemory();

}  // namespace tilegraph::backend
