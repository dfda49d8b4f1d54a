#include "server/engine/lane.h"

#include <ctime>
#include <future>

#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "tests/support/status.h"

namespace tilegraph::engine {
namespace {

using enum absl::StatusCode;
using testing::ElementsAre;

using Outcome = std::future<absl::Status>;

// A lane with one worker, which a test can hold up while it fills the queue.
class LaneTest : public testing::Test {
 protected:
  // Notes its batch, and fails one that holds a negative number.
  class NumberJob final : public Job {
   public:
    NumberJob(CallPtr call, int number, LaneTest& test)
        : Job(std::move(call)), number_(number), test_(test) {}

    absl::Status Run(std::span<Job* const> batch) override {
      std::vector<int>& numbers = test_.batches_.emplace_back();
      for (Job* job : batch) numbers.push_back(static_cast<NumberJob*>(job)->number_);
      return std::ranges::min(numbers) < 0 ? Invalid("negative") : absl::OkStatus();
    }

   private:
    int number_;
    LaneTest& test_;
  };

  void Open(LaneOptions options = {}) { lane_ = std::make_unique<Lane>(std::move(options)); }

  Outcome Start(Caller caller, absl::FunctionRef<absl::Status(const CallPtr&)> first_step) {
    std::promise<absl::Status> promise;
    Outcome outcome = promise.get_future();
    caller.finish = [promise = std::move(promise)](const absl::Status& status,
                                                   const Trace&) mutable {
      promise.set_value(status);
    };
    const auto call = std::make_shared<Call>(std::move(caller), metrics_);
    call->Try([&] { return first_step(call); });
    return outcome;
  }

  Outcome Submit(int number, std::string key = "", Caller caller = {}) {
    return Start(std::move(caller), [&](const CallPtr& call) {
      auto job = std::make_unique<NumberJob>(call, number, *this);
      job->key = key;
      job->share = 0.25;
      return lane_->Submit(std::move(job));
    });
  }

  // The worker is busy until the result is destroyed.
  std::shared_ptr<void> HoldWorker() {
    auto started = std::make_shared<absl::Notification>();
    auto released = std::make_shared<absl::Notification>();
    Start({}, [&](const CallPtr& call) {
      return lane_->Submit(call, [=] {
        started->Notify();
        released->WaitForNotification();
        return absl::OkStatus();
      });
    });
    started->WaitForNotification();
    return {nullptr, [released](void*) { released->Notify(); }};
  }

  static bool Finished(const Outcome& outcome) {
    return outcome.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  metrics::Metrics metrics_;
  std::vector<std::vector<int>> batches_;
  std::unique_ptr<Lane> lane_;
};

TEST_F(LaneTest, OnlyAnUrgentLaneKeepsAnIdleThread) {
  for (const bool urgent : {false, true}) {
    Open({.urgent = urgent});
    int steps_of_thread = 0;
    const auto count = [&] {
      thread_local int steps = 0;
      steps_of_thread = ++steps;
      return absl::OkStatus();
    };
    const auto submit = [&](const CallPtr& call) { return lane_->Submit(call, count); };
    ASSERT_OK(Start({}, submit).get());
    absl::SleepFor(absl::Seconds(1));
    ASSERT_OK(Start({}, submit).get());
    EXPECT_EQ(steps_of_thread, urgent ? 2 : 1);
  }
}

TEST_F(LaneTest, ALoneJobDoesNotWaitForCompany) {
  Open();
  EXPECT_OK(Submit(1, "a").get());
  EXPECT_THAT(batches_, ElementsAre(ElementsAre(1)));
}

TEST_F(LaneTest, ALingeringWorkerTakesJobsAndThenSleeps) {
  Open({.linger = absl::Milliseconds(20)});
  for (int i = 0; i < 20; ++i) {
    ASSERT_OK(Submit(i).get());
    absl::SleepFor(absl::Milliseconds(1));
  }
  absl::SleepFor(absl::Milliseconds(100));
  const std::clock_t before = std::clock();
  absl::SleepFor(absl::Milliseconds(300));
  EXPECT_LT(std::clock() - before, CLOCKS_PER_SEC / 100);
  EXPECT_OK(Submit(0).get());
}

TEST_F(LaneTest, JobsThatWaitRunTogetherByKey) {
  Open();
  auto hold = HoldWorker();
  int number = 0;
  for (const char* key : {"a", "b", "", "a", "", "a", "b", "a"}) Submit(++number, key);
  Outcome last = Submit(++number, "a");
  EXPECT_EQ(lane_->waiting(), 9);
  hold.reset();
  EXPECT_OK(last.get());
  EXPECT_THAT(batches_, ElementsAre(ElementsAre(1, 4, 6, 8), ElementsAre(2, 7), ElementsAre(3),
                                    ElementsAre(5), ElementsAre(9)));
}

TEST_F(LaneTest, OneJobCannotFailTheRestOfItsBatch) {
  Open();
  auto hold = HoldWorker();
  Outcome before = Submit(1, "a"), bad = Submit(-1, "a"), after = Submit(2, "a");
  hold.reset();
  EXPECT_OK(before.get());
  EXPECT_THAT(bad.get(), FailsWith(kInvalidArgument, "negative"));
  EXPECT_OK(after.get());
}

TEST_F(LaneTest, AStepThatThrowsFailsItsCallAlone) {
  Open();
  Outcome thrown = Start({}, [&](const CallPtr& call) {
    return lane_->Submit(call, []() -> absl::Status { throw std::bad_alloc(); });
  });
  EXPECT_THAT(thrown.get(), FailsWith(kResourceExhausted, "memory"));
  EXPECT_OK(Submit(1).get());
}

TEST_F(LaneTest, ExpiredAndCancelledJobsNeverRun) {
  Open();
  auto hold = HoldWorker();
  bool gave_up = false;
  Outcome expired = Submit(1, "a", {.deadline = absl::Now()});
  Outcome cancelled = Submit(2, "a", {.cancelled = [&] { return gave_up; }});
  Outcome wanted = Submit(3, "a");
  gave_up = true;
  hold.reset();
  EXPECT_THAT(expired.get(), FailsWith(kDeadlineExceeded, "deadline"));
  EXPECT_THAT(cancelled.get(), FailsWith(kCancelled, "cancelled"));
  EXPECT_OK(wanted.get());
  EXPECT_THAT(batches_, ElementsAre(ElementsAre(3)));
}

TEST_F(LaneTest, ABurstIsQueuedUpToAHardBound) {
  Open({.max_length = 2, .max_wait = absl::Hours(1)});
  const auto hold = HoldWorker();
  for (int i = 0; i < 128; ++i) ASSERT_FALSE(Finished(Submit(i))) << i;
  EXPECT_THAT(Submit(0).get(), FailsWith(kResourceExhausted, "overloaded"));
}

TEST_F(LaneTest, OverloadShortensTheQueueUntilItHasPassed) {
  Open({.name = "numbers", .max_length = 2, .max_wait = absl::Hours(1)});
  auto hold = HoldWorker();
  std::vector<Outcome> queued(128);
  for (int i = 0; i < 128; ++i) queued[i] = Submit(i);
  // The worker is held, so these refusals come without its help.
  EXPECT_THAT(Submit(0).get(), FailsWith(kResourceExhausted, "queue for numbers is full"));
  for (int i = 1; i < 128; ++i) EXPECT_THAT(queued[i].get(), FailsWith(kResourceExhausted, "full"));
  EXPECT_THAT(Submit(0).get(), FailsWith(kResourceExhausted, "full"));
  hold.reset();
  EXPECT_OK(queued[0].get());

  for (int i = 0; i < 32; ++i) ASSERT_OK(Submit(i).get());
  hold = HoldWorker();
  for (int i = 0; i < 4; ++i) EXPECT_FALSE(Finished(Submit(i)));
}

TEST_F(LaneTest, UnderOverloadAWholeJobGivesWayToANewerOne) {
  Open({.max_length = 1, .max_wait = absl::Hours(1)});
  const auto submit = [&] {
    return Start({}, [&](const CallPtr& call) { return lane_->Submit(call, absl::OkStatus); });
  };
  auto hold = HoldWorker();
  Outcome waiting = submit();
  while (!Finished(submit())) continue;
  // More often than it takes acceptances to end an overload.
  for (int i = 0; i < 100; ++i) {
    Outcome older = std::exchange(waiting, submit());
    ASSERT_TRUE(Finished(older));
    EXPECT_THAT(older.get(), FailsWith(kResourceExhausted, "full"));
  }
  hold.reset();
  EXPECT_OK(waiting.get());
}

TEST_F(LaneTest, AJobThatHasWaitedLongIsNotRefused) {
  Open({.max_length = 4, .max_wait = absl::ZeroDuration()});
  auto hold = HoldWorker();
  std::vector<Outcome> queued(4);
  for (int i = 0; i < 4; ++i) queued[i] = Submit(i);
  EXPECT_THAT(Submit(4).get(), FailsWith(kResourceExhausted, "full"));
  hold.reset();
  for (Outcome& outcome : queued) EXPECT_OK(outcome.get());
}

TEST_F(LaneTest, AnIdleSpellEndsAnOverload) {
  Open({.max_length = 4, .max_wait = absl::ZeroDuration()});
  auto hold = HoldWorker();
  for (int i = 0; i < 3; ++i) Submit(i);
  Outcome newest = Submit(3);
  ASSERT_THAT(Submit(4).get(), FailsWith(kResourceExhausted, "full"));
  hold.reset();
  ASSERT_OK(newest.get());
  absl::SleepFor(absl::Seconds(1));
  hold = HoldWorker();
  for (int i = 0; i < 4; ++i) EXPECT_FALSE(Finished(Submit(i)));
}

TEST_F(LaneTest, WaitingMessagesHaveAByteBudget) {
  Open({.max_message_bytes = 100});
  auto hold = HoldWorker();
  Outcome first = Submit(1, "a", {.message_bytes = 60});
  EXPECT_THAT(Submit(2, "a", {.message_bytes = 60}).get(), FailsWith(kResourceExhausted, "full"));
  hold.reset();
  EXPECT_OK(first.get());
  EXPECT_OK(Submit(3, "a", {.message_bytes = 60}).get());
}

TEST_F(LaneTest, StoppingFailsWhatWaits) {
  Open();
  auto hold = HoldWorker();
  Outcome waiting = Submit(1);
  const std::jthread stopper([&] { lane_->Stop(); });
  EXPECT_THAT(waiting.get(), FailsWith(kUnavailable, "stopping"));
  EXPECT_THAT(Submit(2).get(), FailsWith(kUnavailable, "stopping"));
  hold.reset();
}

}  // namespace
}  // namespace tilegraph::engine
