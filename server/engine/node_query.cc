#include "server/engine/node_query.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "common/status.h"
#include "server/engine/cost.h"
#include "server/engine/operands.h"

namespace tilegraph::engine {
namespace {

constexpr int kLargestBatch = 64;
constexpr int64_t kSmallQuery = 1024;  // nodes, of one query or of one batch
// A neighbourhood's size is known only once it is found. This much is searched on the quick lane.
constexpr absl::Duration kLongestQuickSearch = absl::Milliseconds(25);

// Computes the whole graph's outputs if they are not cached yet, and copies them to the host.
absl::Status FillCache(Engine& engine, Call& call, const Forward& forward) {
  TG_ASSIGN_OR_RETURN(const Dense rows, forward.AllRows(call));
  if (forward.cache()->on_host().defined()) return absl::OkStatus();
  TG_ASSIGN_OR_RETURN(Dense copy, OnHost(engine, call, rows));
  forward.cache()->SetOnHost(std::move(copy));
  return absl::OkStatus();
}

void FillCacheIfItPays(Engine& engine, const Forward& forward, absl::Duration spent) {
  if (forward.cache() == nullptr || forward.cache()->on_host().defined()) return;
  const absl::Duration price =
      forward.WholeGraphTime() +
      TransferTime(forward.device(), forward.graph().rows() * forward.RowBytes());
  if (!forward.cache()->Spend(spent, price)) return;
  // Without room for it, queries go on as they are, and pay towards another try.
  const CallPtr call = engine.NewCall(
      {.cancelled = [forward] { return forward.cache()->forgotten(); },
       .finish = [forward](const absl::Status&, const Trace&) { forward.cache()->Settle(); }});
  engine.background_lane()
      .Submit(call, [&engine, call, forward] { return FillCache(engine, *call, forward); })
      .IgnoreError();
}

class QueryJob final : public Job {
 public:
  // What an earlier try on the quick lane has found.
  enum class Known { kNothing, kLargeNeighborhood, kWholeGraphIsCheaper };

  static absl::Status Submit(Engine& engine, CallPtr call, Forward forward,
                             std::vector<int32_t> rows, Reply<Dense> reply, Known known) {
    auto job = std::make_unique<QueryJob>(engine, std::move(call), std::move(forward),
                                          std::move(rows), std::move(reply), known);
    Lane& lane = engine.LaneFor(job->forward_.device(),
                                job->quick_ ? absl::ZeroDuration() : absl::InfiniteDuration());
    return lane.Submit(std::move(job));
  }

  QueryJob(Engine& engine, CallPtr call, Forward forward, std::vector<int32_t> rows,
           Reply<Dense> reply, Known known)
      : Job(std::move(call)),
        engine_(engine),
        forward_(std::move(forward)),
        rows_(std::move(rows)),
        reply_(std::move(reply)),
        known_(known),
        quick_(known == Known::kNothing && std::ssize(rows_) <= kSmallQuery &&
               (forward_.route() != Route::kWholeGraph ||
                Engine::IsQuick(forward_.WholeGraphTime()))) {
    key = forward_.Key();
    if (!key.empty()) absl::StrAppend(&key, " ", known);
    share = std::max(1.0 / kLargestBatch, static_cast<double>(rows_.size()) / kSmallQuery);
  }

  absl::Status Run(std::span<Job* const> batch) override {
    const absl::Time start = absl::Now();
    std::vector<int32_t> rows;
    for (Job* job : batch) std::ranges::copy(Of(job).rows_, std::back_inserter(rows));

    const absl::Duration whole_time = forward_.WholeGraphTime();
    const absl::Duration worth = WorthSearching(whole_time, std::ssize(rows));
    const absl::Duration search = quick_ ? std::min(worth, kLongestQuickSearch) : worth;
    Dense outputs;
    if (search > absl::ZeroDuration()) {
      const int64_t max_entries = search / NeighborhoodEntryTime(forward_.device());
      TG_ASSIGN_OR_RETURN(outputs, forward_.NeighborhoodRows(*call, rows, max_entries));
    }
    if (!outputs.defined()) {
      if (search < worth) return MoveToSlowLane(batch, Known::kLargeNeighborhood);
      if (quick_ && !Engine::IsQuick(whole_time)) {
        return MoveToSlowLane(batch, Known::kWholeGraphIsCheaper);
      }
      TG_ASSIGN_OR_RETURN(const Dense all, forward_.AllRows(*call));
      TG_ASSIGN_OR_RETURN(outputs, TakeRows(*call, all, rows));
    }
    if (batch.size() > 1 || outputs.bytes() <= kSmallResultBytes) {
      TG_ASSIGN_OR_RETURN(outputs, OnHost(engine_, *call, outputs));
    }
    FillCacheIfItPays(engine_, forward_, absl::Now() - start);
    Deliver(batch, outputs);
    return absl::OkStatus();
  }

 private:
  static QueryJob& Of(Job* job) { return static_cast<QueryJob&>(*job); }

  // The most that the neighbourhood may cost, if it is to be the route.
  absl::Duration WorthSearching(absl::Duration whole_time, int64_t nodes) const {
    const bool cached = whole_time == absl::ZeroDuration();
    if (cached || forward_.route() == Route::kWholeGraph || known_ == Known::kWholeGraphIsCheaper) {
      return absl::ZeroDuration();
    }
    const bool only_way = forward_.route() == Route::kNeighborhood || !forward_.WholeGraphFits();
    if (only_way) return absl::InfiniteDuration();
    // The search takes in every node asked for, before it can tell that it is too long.
    const bool too_many = nodes > std::max<int64_t>(kSmallQuery, forward_.graph().rows() / 8);
    return too_many ? absl::ZeroDuration() : whole_time;
  }

  absl::Status MoveToSlowLane(std::span<Job* const> batch, Known known) {
    for (Job* next : batch) {
      QueryJob& job = Of(next);
      job.call->Try([&] {
        return Submit(engine_, job.call, job.forward_, std::move(job.rows_), std::move(job.reply_),
                      known);
      });
    }
    return absl::OkStatus();
  }

  void Deliver(std::span<Job* const> batch, const Dense& outputs) {
    engine_.metrics().RecordBatch("nodes", static_cast<int>(batch.size()));
    for (Job* job : batch.subspan(1)) job->call->ShareWorkOf(*call);
    int64_t first = 0;
    for (Job* next : batch) {
      QueryJob& job = Of(next);
      if (forward_.cache() != nullptr) engine_.metrics().RecordCacheLookup(job.call->trace.cached);
      job.call->Try([&] {
        Dense own = outputs;
        own.tensor = outputs.tensor.narrow(0, first, std::ssize(job.rows_));
        return job.reply_(std::move(own));
      });
      first += std::ssize(job.rows_);
    }
  }

  Engine& engine_;
  const Forward forward_;
  std::vector<int32_t> rows_;
  Reply<Dense> reply_;
  const Known known_;
  const bool quick_;
};

}  // namespace

absl::Status QueryRows(Engine& engine, const CallPtr& call, Forward forward,
                       std::vector<int32_t> rows, Reply<Dense> reply) {
  TG_RETURN_IF_ERROR(forward.CheckHasNodeRows());
  if (forward.cache() != nullptr &&
      std::ssize(rows) * forward.RowBytes() <= kSmallResultBytes / 4) {
    if (const Dense all = forward.cache()->on_host(); all.defined()) {
      call->trace.cached = true;
      engine.metrics().RecordCacheLookup(true);
      return reply({TakeHostRows(all.tensor, rows)});
    }
  }
  return QueryJob::Submit(engine, call, std::move(forward), std::move(rows), std::move(reply),
                          QueryJob::Known::kNothing);
}

}  // namespace tilegraph::engine
