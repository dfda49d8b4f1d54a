#include "server/base/stop_signal.h"

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <initializer_list>
#include <thread>

#include "absl/base/no_destructor.h"
#include "absl/log/log.h"
#include "absl/synchronization/notification.h"

namespace tilegraph::base {
namespace {

// Never destroyed, because the thread below outlives main.
absl::NoDestructor<absl::Notification> graceful, signalled;
absl::Duration grace_period;  // published by `graceful`

sigset_t SetOf(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (int signal : signals) sigaddset(&set, signal);
  return set;
}

// What was acknowledged is on disk already, so ending without destructors loses nothing.
[[noreturn]] void AwaitSignals(const sigset_t& stop) {
  int signal;
  sigwait(&stop, &signal);
  if (!graceful->HasBeenNotified()) std::_Exit(0);
  signalled->Notify();

  const sigset_t interrupt = SetOf({SIGINT});
  const timespec timeout = absl::ToTimespec(grace_period);
  while ((signal = sigtimedwait(&interrupt, nullptr, &timeout)) < 0 && errno == EINTR) {
  }
  LOG(ERROR) << "Exiting with work unfinished: "
             << (signal == SIGINT ? "interrupted" : "the time to drain is up");
  std::_Exit(1);
}

}  // namespace

void TakeStopSignals() {
  const sigset_t stop = SetOf({SIGTERM, SIGINT});
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  std::thread(AwaitSignals, stop).detach();
}

void AllowGracefulStop(absl::Duration grace) {
  grace_period = grace;
  graceful->Notify();
}

void WaitForStopSignal() { signalled->WaitForNotification(); }

}  // namespace tilegraph::base
