#pragma once

#include <sys/epoll.h>

#include <cstdint>

#include "absl/functional/any_invocable.h"
#include "network/socket.h"

namespace tilegraph::network {

using Task = absl::AnyInvocable<void()>;

// Threads that wait for sockets, and carry out all that follows from each event. Thread-safe.
//
// They share one epoll set, so a slow task holds up no other event. The kernel wakes the thread
// that went to sleep last, whose caches are warm. They never stop, so a Poller is never destroyed.
class Poller {
 public:
  // `event` is EPOLLIN or EPOLLOUT.
  Poller(uint32_t event, int threads);

  // Runs `task` once, when the socket has the event, fails or is shut down. A socket takes one wait
  // at a time, and the task keeps it open.
  void Await(const Socket& socket, Task task) const;

  // Whether the calling thread is a poller's.
  static bool IsCurrent();
  // On a poller's thread: runs `task` there, after the tasks that it already has.
  static void Defer(Task task);

 private:
  [[noreturn]] void Work() const;

  const uint32_t event_;
  const int epoll_;
};

// A socket may wait to read and to write at once.
struct Pollers {
  explicit Pollers(int threads) : readable(EPOLLIN, threads), writable(EPOLLOUT, threads) {}

  const Poller readable, writable;
};

}  // namespace tilegraph::network
