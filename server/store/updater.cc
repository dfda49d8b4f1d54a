#include "server/store/updater.h"

#include <algorithm>
#include <utility>

#include "absl/time/clock.h"
#include "common/byte_size.h"
#include "common/status.h"
#include "server/backend/run_on.h"
#include "server/store/residency.h"

namespace tilegraph::store {
namespace {

constexpr size_t kLongestUpdateId = 256;

// A graph is compacted when its patch is this share of its entries, or its log that share of its
// bytes. The first bounds what SpMM loses; the second, the folder's size and a restart's time.
constexpr int64_t kEntriesPerPatchEntry = 50;
constexpr int64_t kBytesPerLogByte = 32;
// Below these, pending changes cost next to nothing.
constexpr int64_t kLeastPatchEntries = 4096;
constexpr int64_t kLeastLogBytes = 1 << 20;
// If compaction fails or falls behind, updates are refused once the log is this large, and as
// large as the graph.
constexpr int64_t kLeastRefusedLogBytes = 256 << 20;

// A compaction applies the updates that it missed in rounds. The last round holds up the next
// update, so it should be a small one.
constexpr int kMostCatchUpRounds = 8;
constexpr int64_t kSmallCatchUpBytes = 64 << 10;

// Freeing what such a batch has replaced of such a backlog takes long enough to be worth a thread.
constexpr int64_t kLargeBatchBytes = 8 << 10;
constexpr int64_t kLargeBacklogBytes = 64 << 10;

constexpr absl::Duration kRestAfterFailure = absl::Seconds(1);

int64_t BytesOf(const GraphVersion& graph) {
  return graph.matrix->base()->host().bytes() + graph.graph->placed_feature_bytes();
}

int64_t BytesOf(std::span<const Batch> batches) {
  int64_t bytes = 0;
  for (const Batch& batch : batches) bytes += batch.bytes();
  return bytes;
}

}  // namespace

absl::StatusOr<DataFolder::Staged> StageGraph(DataFolder& folder, const GraphVersion& graph) {
  return folder.Stage(snapshot::Kind::kGraph, graph.name, [&](const auto& path) -> absl::Status {
    TG_ASSIGN_OR_RETURN(const snapshot::Graph stored, backend::RunOn(graph.device(), [&] {
                          return absl::StatusOr<snapshot::Graph>(ToSnapshot(graph));
                        }));
    return snapshot::Write(path, stored);
  });
}

Updater::Updater(Shelf<GraphVersion>& shelf, DataFolder& folder, const base::Limits& limits)
    : shelf_(shelf), folder_(folder), limits_(limits), thread_([this] { Work(); }) {}

Updater::~Updater() {
  {
    const absl::MutexLock lock(mutex_);
    stopping_ = true;
  }
  thread_.join();
}

std::shared_ptr<Updater::Backlog> Updater::BacklogOf(std::string_view name) {
  const absl::MutexLock lock(mutex_);
  std::shared_ptr<Backlog>& backlog = backlogs_[name];
  if (backlog == nullptr) backlog = std::make_shared<Backlog>();
  return backlog;
}

bool Updater::IsCurrent(std::string_view name, const std::shared_ptr<Backlog>& backlog) {
  const absl::MutexLock lock(mutex_);
  const auto found = backlogs_.find(name);
  return found != backlogs_.end() && found->second == backlog;
}

void Updater::Forget(std::string_view name) {
  const absl::MutexLock lock(mutex_);
  backlogs_.erase(name);
  std::erase(due_, name);
}

absl::StatusOr<GraphHandle> Updater::Update(std::string_view name, const store::Update& update,
                                            const UpdateOptions& options) {
  TG_ASSIGN_OR_RETURN(GraphHandle current, shelf_.Get(name));
  uint32_t fingerprint = 0;
  if (!options.id.empty()) {
    if (options.id.size() > kLongestUpdateId) {
      return Invalid("the update id has ", options.id.size(), " bytes; the most is ",
                     kLongestUpdateId);
    }
    fingerprint = Fingerprint(update);
    TG_ASSIGN_OR_RETURN(const auto earlier, folder_.catalog().FindUpdate(name, options.id));
    if (earlier == fingerprint) return current;
    if (earlier) {
      return Invalid("the update id ", base::Quoted(options.id), " was used for a different batch");
    }
  }
  if (options.expected_version != 0 && options.expected_version != current->version) {
    return absl::AbortedError(absl::StrCat("the graph ", base::Quoted(name), " is at version ",
                                           current->version, ", not ", options.expected_version));
  }
  const std::shared_ptr<Backlog> backlog = BacklogOf(name);
  if (backlog->bytes > std::max(kLeastRefusedLogBytes, BytesOf(*current))) {
    ScheduleIfDue(*current, *backlog);
    return absl::ResourceExhaustedError(
        absl::StrCat(ByteSize(backlog->bytes), " of updates wait to be folded into ",
                     base::Quoted(name), "; try again later, and see the server's status"));
  }

  Batch batch;
  std::string record;
  const auto prepare = [&]() -> absl::StatusOr<GraphHandle> {
    TG_ASSIGN_OR_RETURN(batch, Resolve(*current, update, limits_));
    if (folder_.durable()) {
      TG_ASSIGN_OR_RETURN(record, Serialize(batch));
    }
    return Apply(*current, {&batch, 1});
  };
  TG_ASSIGN_OR_RETURN(GraphHandle next, backend::RunOnHost(prepare));
  TG_RETURN_IF_ERROR(
      folder_.catalog().Append(name, next->version, record, options.id, fingerprint));
  shelf_.Put(next, Origin::kRequest);

  const bool much_to_free = batch.bytes() > kLargeBatchBytes && backlog->bytes > kLargeBacklogBytes;
  backlog->bytes += batch.bytes();
  if (backlog->missed) backlog->missed->push_back(std::move(batch));
  ScheduleIfDue(*next, *backlog);
  // Unlike std::launch::async alone, the default policy does not throw if no thread can be had.
  if (much_to_free) {
    backlog->freeing = std::async([old = std::move(current)]() mutable { old.reset(); });
  }
  return next;
}

absl::Status Updater::Replay(const GraphVersion& graph, const Catalog::Item& item) {
  TG_ASSIGN_OR_RETURN(const std::vector<formats::Bytes> log, folder_.catalog().Log(item));
  std::vector<Batch> batches;
  const auto replay = [&]() -> absl::StatusOr<GraphHandle> {
    for (const formats::Bytes& record : log) {
      TG_ASSIGN_OR_RETURN(batches.emplace_back(), ParseBatch(record));
    }
    return Apply(graph, batches);
  };
  TG_ASSIGN_OR_RETURN(const GraphHandle current, backend::RunOnHost(replay));
  shelf_.Put(current, Origin::kRequest);
  const std::shared_ptr<Backlog> backlog = BacklogOf(item.name);
  backlog->bytes = BytesOf(batches);
  ScheduleIfDue(*current, *backlog);
  return absl::OkStatus();
}

void Updater::ScheduleIfDue(const GraphVersion& graph, const Backlog& backlog) {
  const bool due =
      graph.graph->pending().patch_entries >
          std::max(kLeastPatchEntries, graph.graph->entries() / kEntriesPerPatchEntry) ||
      backlog.bytes > std::max(kLeastLogBytes, BytesOf(graph) / kBytesPerLogByte);
  if (!due || backlog.missed) return;
  const absl::MutexLock lock(mutex_);
  if (std::ranges::count(due_, graph.name) == 0) due_.push_back(graph.name);
}

void Updater::Work() {
  const auto wanted = [this]()
                          ABSL_NO_THREAD_SAFETY_ANALYSIS { return stopping_ || !due_.empty(); };
  for (;;) {
    absl::ReleasableMutexLock lock(mutex_, absl::Condition(&wanted));
    if (stopping_) return;
    const std::string name = std::move(due_.front());
    due_.pop_front();
    lock.Release();

    // Resting as long as it worked leaves queries at least half the time undisturbed.
    const absl::Time start = absl::Now();
    // On a thread of its own, whose OpenMP team ends with it. One left idle slows the others.
    const bool done = std::async([&] { return Compact(name); }).get().ok();
    const absl::Duration rest =
        absl::Now() - start + (done ? absl::ZeroDuration() : kRestAfterFailure);
    const absl::MutexLock resting(mutex_);
    mutex_.AwaitWithTimeout(absl::Condition(&stopping_), rest);
  }
}

absl::Status Updater::Compact(std::string_view name) {
  const absl::MutexLock one_at_a_time(compacting_);
  GraphHandle from;
  std::shared_ptr<Backlog> backlog;
  int64_t folded_bytes = 0;
  {
    const auto turn = shelf_.TakeTurn(name);
    TG_ASSIGN_OR_RETURN(from, shelf_.Get(name));
    backlog = BacklogOf(name);
    folded_bytes = backlog->bytes;
    if (folded_bytes == 0) return absl::OkStatus();
    backlog->missed.emplace();
  }
  absl::Status outcome =
      Within(absl::StrCat("the graph ", base::Quoted(name), " cannot be compacted"),
             Compact(*from, backlog, folded_bytes));
  const auto turn = shelf_.TakeTurn(name);
  backlog->missed.reset();
  if (!IsCurrent(name, backlog)) return absl::OkStatus();
  shelf_.SetProblem(name, outcome);
  TG_ASSIGN_OR_RETURN(const GraphHandle current, shelf_.Get(name));
  ScheduleIfDue(*current, *backlog);
  return outcome;
}

absl::Status Updater::Compact(const GraphVersion& from, const std::shared_ptr<Backlog>& backlog,
                              int64_t folded_bytes) {
  TG_ASSIGN_OR_RETURN(auto folded, backend::RunOn(from.device(), [&] { return Fold(from); }));
  TG_ASSIGN_OR_RETURN(const DataFolder::Staged staged, StageGraph(folder_, *folded));
  GraphHandle replaced;  // freed after the turn, as that takes long
  for (int round = 1;; ++round) {
    std::vector<Batch> missed;
    const auto catch_up = [&] { return Apply(*folded, missed); };
    {
      const auto turn = shelf_.TakeTurn(from.name);
      if (!IsCurrent(from.name, backlog)) return absl::OkStatus();
      missed.swap(*backlog->missed);
      if (round == kMostCatchUpRounds || BytesOf(missed) <= kSmallCatchUpBytes) {
        TG_ASSIGN_OR_RETURN(folded, backend::RunOnHost(catch_up));
        TG_ASSIGN_OR_RETURN(replaced, shelf_.Get(from.name));
        TG_RETURN_IF_ERROR(folder_.catalog().Rebase(from.name, *staged, from.version));
        folded->serial = replaced->serial;
        shelf_.Put(folded, Origin::kRequest);
        backlog->bytes -= folded_bytes;
        return absl::OkStatus();
      }
    }
    TG_ASSIGN_OR_RETURN(folded, backend::RunOnHost(catch_up));
  }
}

}  // namespace tilegraph::store
