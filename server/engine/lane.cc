#include "server/engine/lane.h"

#include <algorithm>
#include <chrono>
#include <future>

#include "absl/time/clock.h"
#include "common/status.h"
#include "server/backend/device.h"

namespace tilegraph::engine {
namespace {

constexpr int kLongestBurst = 64;  // in multiples of max_length, however short the wait so far
constexpr int kMostPressure = 32;
constexpr absl::Duration kCalm = absl::Milliseconds(250);  // with nothing to do, ends an overload

class StepJob final : public Job {
 public:
  StepJob(CallPtr call, Step step) : Job(std::move(call)), step_(std::move(step)) {}
  absl::Status Run(std::span<Job* const> /*batch*/) override { return step_(); }

 private:
  Step step_;
};

absl::Status Stopping() { return absl::UnavailableError("the server is stopping"); }

}  // namespace

Lane::Lane(LaneOptions options) : options_(std::move(options)) {
  for (int i = 0; i < options_.workers; ++i) workers_.emplace_back([this] { Work(); });
}

absl::Status Lane::Submit(CallPtr call, Step step) {
  return Submit(std::make_unique<StepJob>(std::move(call), std::move(step)));
}

absl::Status Lane::Submit(std::unique_ptr<Job> job) {
  const absl::Time now = absl::Now();
  std::vector<Batch> shed;  // destroyed after the lock is released, as that finishes the calls
  absl::MutexLock lock(mutex_);
  if (stopped_) return Stopping();
  if (queue_.empty() && busy_workers_ == 0) {
    if (now - last_worked_ > kCalm) pressure_ = 0;
    lingers_ = now - last_worked_ < options_.linger;
  }

  Batch* batch = PlaceFor(*job, now, shed);
  const bool refuses = batch == nullptr || !shed.empty();
  pressure_ = std::clamp(pressure_ + (refuses ? 1 : -1), 0, kMostPressure);
  if (batch == nullptr) return Overloaded();
  ++waiting_;
  waiting_bytes_ += job->call->message_bytes();
  batch->filled += job->share;
  batch->jobs.push_back({std::move(job), now});
  if (batch->jobs.size() == 1 && !idle_.empty()) WakeOne();
  return absl::OkStatus();
}

Lane::Batch* Lane::PlaceFor(const Job& job, absl::Time now, std::vector<Batch>& shed) {
  if (waiting_bytes_ + job.call->message_bytes() > options_.max_message_bytes) return nullptr;
  if (!job.key.empty()) {
    const auto last = std::find_if(queue_.rbegin(), queue_.rend(), [&](const Batch& batch) {
      return batch.jobs.front().job->key == job.key;
    });
    if (last != queue_.rend() && last->filled + job.share <= 1) return &*last;
  }
  const auto is_late = [&](const Batch& batch) {
    return now - batch.jobs.front().since >= options_.max_wait;
  };
  const auto refuse = [&](const std::deque<Batch>::iterator& batch) {
    Forget(*batch);
    for (const Batch::Waiting& waiting : batch->jobs) waiting.job->call->Fail(Overloaded());
    shed.push_back(std::move(*batch));
    queue_.erase(batch);
  };
  const int64_t length = std::ssize(queue_) - (options_.workers - busy_workers_);
  if (pressure_ > 0) {
    if (length < options_.workers) return &queue_.emplace_back();
    // One job is refused either way. If it is the older, the other is answered sooner.
    const auto older = std::ranges::find_if(queue_, [&](const Batch& batch) {
      return !is_late(batch) && batch.jobs.size() == 1 && batch.filled >= 1;
    });
    if (older == queue_.end()) return nullptr;
    refuse(older);
    return &queue_.emplace_back();
  }
  const bool behind = !queue_.empty() && is_late(queue_.front());
  if (length < options_.max_length * (behind ? 1 : kLongestBurst)) return &queue_.emplace_back();

  pressure_ = kMostPressure;
  while (std::ssize(queue_) > options_.workers && !is_late(queue_.back())) refuse(queue_.end() - 1);
  return nullptr;
}

void Lane::Forget(const Batch& batch) {
  waiting_ -= std::ssize(batch.jobs);
  for (const Batch::Waiting& waiting : batch.jobs) {
    waiting_bytes_ -= waiting.job->call->message_bytes();
  }
}

absl::Status Lane::Overloaded() const {
  return absl::ResourceExhaustedError(absl::StrCat("the server is overloaded: its queue for ",
                                                   options_.name, " is full; try again later"));
}

void Lane::Stop() {
  std::deque<Batch> abandoned;
  {
    absl::MutexLock lock(mutex_);
    stopped_ = true;
    abandoned.swap(queue_);
    waiting_ = waiting_bytes_ = 0;
    while (!idle_.empty()) WakeOne();
  }
  for (const Batch& batch : abandoned) {
    for (const Batch::Waiting& waiting : batch.jobs) waiting.job->call->Fail(Stopping());
  }
  abandoned.clear();
  workers_.clear();
}

int64_t Lane::waiting() const {
  absl::MutexLock lock(mutex_);
  return waiting_;
}

void Lane::WakeOne() {
  idle_.back()->wanted = true;
  idle_.back()->sleep.Signal();
  idle_.pop_back();
}

// Returns whether it was woken in time.
bool Lane::Idle(absl::Duration patience) {
  IdleWorker self;
  idle_.push_back(&self);
  if (lingers_ && busy_workers_ == 0) {
    mutex_.unlock();
    const auto end = std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(options_.linger);
    while (!self.wanted && std::chrono::steady_clock::now() < end) std::this_thread::yield();
    mutex_.lock();
  }
  const absl::Time deadline = absl::Now() + patience;
  while (!self.wanted && !self.sleep.WaitWithDeadline(&mutex_, deadline)) {
  }
  if (self.wanted) return true;
  std::erase(idle_, &self);
  lingers_ = false;
  return false;
}

// A thread keeps its OpenMP team for life, and GNU OpenMP puts all teams to sleep between parallel
// loops while together they outnumber the cores. So a worker that goes out of use is replaced.
void Lane::Work() {
  while (std::async(&Lane::WorkUntilCalm, this).get()) {
  }
}

// Returns false once the lane has stopped.
bool Lane::WorkUntilCalm() {
  absl::Duration patience = absl::InfiniteDuration();
  absl::MutexLock lock(mutex_);
  while (!stopped_) {
    if (queue_.empty()) {
      if (!Idle(patience)) return true;
      continue;
    }
    if (!options_.urgent) patience = kCalm;
    Batch batch = std::move(queue_.front());
    queue_.pop_front();
    Forget(batch);
    ++busy_workers_;
    mutex_.unlock();
    Run(std::move(batch));
    mutex_.lock();
    --busy_workers_;
    last_worked_ = absl::Now();
  }
  return false;
}

void Lane::Run(Batch batch) const {
  const absl::Time now = absl::Now();
  std::vector<Job*> jobs;
  for (auto& [job, since] : batch.jobs) {
    if (const absl::Status wanted = job->call->CheckWanted(); !wanted.ok()) {
      job->call->Fail(wanted);
      job.reset();
      continue;
    }
    job->call->trace.stages.queue += now - since;
    job->call->urgent = options_.urgent;
    jobs.push_back(job.get());
  }
  if (jobs.size() > 1) {
    for (Job* job : jobs) job->call->trace.batch_size = static_cast<int>(jobs.size());
    if (backend::Catching([&] { return jobs.front()->Run(jobs); }).ok()) return;
  }
  for (Job* job : jobs) {
    job->call->trace.batch_size = 1;
    job->call->Try([&] { return job->Run({&job, 1}); });
  }
}

}  // namespace tilegraph::engine
