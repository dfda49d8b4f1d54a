#pragma once

namespace tilegraph::network {

// Has one thread read a message, handle it and send what follows, on every gRPC server and channel
// that this process makes afterwards. That is a program's choice to make, once, and no library's.
//
// gRPC's own engine hands each stage of a call to another thread of its pool. Waking them, each on
// a core with cold caches, takes longer than a small request's work.
void InstallEventEngine();

}  // namespace tilegraph::network
