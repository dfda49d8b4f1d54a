#include "network/poller.h"

#include <deque>
#include <memory>
#include <thread>
#include <utility>

#include "absl/log/check.h"

namespace tilegraph::network {
namespace {

thread_local std::deque<Task>* deferred = nullptr;

}  // namespace

Poller::Poller(uint32_t event, int threads) : event_(event), epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  PCHECK(epoll_ >= 0);
  for (int i = 0; i < threads; ++i) std::thread([this] { Work(); }).detach();
}

void Poller::Await(const Socket& socket, Task task) const {
  // One thread gets a one-shot event, and with it the task.
  epoll_event wait{.events = EPOLLONESHOT | event_, .data = {.ptr = new Task(std::move(task))}};
  PCHECK(epoll_ctl(epoll_, EPOLL_CTL_MOD, socket.descriptor(), &wait) == 0 ||
         epoll_ctl(epoll_, EPOLL_CTL_ADD, socket.descriptor(), &wait) == 0);
}

bool Poller::IsCurrent() { return deferred != nullptr; }

void Poller::Defer(Task task) { deferred->push_back(std::move(task)); }

void Poller::Work() const {
  std::deque<Task> tasks;
  deferred = &tasks;
  for (;;) {
    epoll_event event;
    if (epoll_wait(epoll_, &event, 1, /*timeout=*/-1) != 1) continue;  // a signal
    tasks.push_back(std::move(*std::unique_ptr<Task>(static_cast<Task*>(event.data.ptr))));
    while (!tasks.empty()) {
      Task task = std::move(tasks.front());  // its destructor may defer more, too
      tasks.pop_front();
      task();
    }
  }
}

}  // namespace tilegraph::network
