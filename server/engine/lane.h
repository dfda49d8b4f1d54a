#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/engine/call.h"

namespace tilegraph::engine {

// A step that can run together with others.
class Job {
 public:
  explicit Job(CallPtr call) : call(std::move(call)) {}
  virtual ~Job() = default;

  // Does the work of the whole batch, which starts with this job. After an error, each job of a
  // larger batch is run again alone, so that one request cannot fail another.
  virtual absl::Status Run(std::span<Job* const> batch) = 0;

  const CallPtr call;
  std::string key;   // jobs with one key, which are of one class, may form a batch; empty for none
  double share = 1;  // how much of a batch it fills
};

struct LaneOptions {
  std::string name;  // for messages
  int workers = 1;
  bool urgent = false;  // its kernels overtake those of other lanes
  // While jobs come less than this far apart, one worker stays awake between them. Waking a thread,
  // on a core gone cold, can take as long as a short job.
  absl::Duration linger;
  // The lane is full when this many batches wait and the oldest has waited this long.
  int64_t max_length = 64;
  absl::Duration max_wait;
  int64_t max_message_bytes = int64_t{1} << 30;
};

// A bounded queue and the threads that serve it. Work of different lengths takes different lanes,
// so that long work never holds up short work. Thread-safe.
//
// No job waits for company: batches form only from jobs that queue while every worker is busy.
//
// A burst is queued. But a queue that stays full adds delay and no throughput, so a lane that
// fills up turns away all but one waiting batch per worker, and keeps its queue that short until
// it accepts more requests than it refuses. A job that has waited `max_wait` is never turned away.
class Lane {
 public:
  explicit Lane(LaneOptions options);
  ~Lane() { Stop(); }

  // RESOURCE_EXHAUSTED at once under overload. A job whose caller has given up is never run.
  absl::Status Submit(std::unique_ptr<Job> job);
  absl::Status Submit(CallPtr call, Step step);

  // Fails what waits and what comes later with UNAVAILABLE, and waits for what runs.
  void Stop();

  int64_t waiting() const;  // requests

 private:
  struct Batch {
    struct Waiting {
      std::unique_ptr<Job> job;
      absl::Time since;
    };
    std::vector<Waiting> jobs;
    double filled = 0;
  };

  struct IdleWorker {
    absl::CondVar sleep;
    std::atomic<bool> wanted = false;
  };

  Batch* PlaceFor(const Job& job, absl::Time now, std::vector<Batch>& shed)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Forget(const Batch& batch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status Overloaded() const;
  void WakeOne() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool Idle(absl::Duration patience) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work();
  bool WorkUntilCalm();
  void Run(Batch batch) const;

  const LaneOptions options_;
  mutable absl::Mutex mutex_;
  // The last to have worked is woken first, since its caches are warm.
  std::vector<IdleWorker*> idle_ ABSL_GUARDED_BY(mutex_);
  bool lingers_ ABSL_GUARDED_BY(mutex_) = false;
  std::deque<Batch> queue_ ABSL_GUARDED_BY(mutex_);
  int64_t waiting_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t waiting_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int busy_workers_ ABSL_GUARDED_BY(mutex_) = 0;
  int pressure_ ABSL_GUARDED_BY(mutex_) = 0;  // refusals less acceptances; above 0 is overload
  absl::Time last_worked_ ABSL_GUARDED_BY(mutex_);
  bool stopped_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> workers_;
};

}  // namespace tilegraph::engine
