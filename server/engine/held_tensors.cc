#include "server/engine/held_tensors.h"

#include <ATen/ops/empty.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>

#include "absl/strings/escaping.h"
#include "absl/time/clock.h"
#include "common/copy_cord.h"
#include "common/status.h"
#include "server/backend/device.h"

namespace tilegraph::engine {
namespace {

constexpr size_t kMostRanges = 1 << 14;  // written and not adjoining, in one tensor

absl::Status CheckRange(const Dense& dense, int64_t offset, int64_t length) {
  if (offset >= 0 && length >= 0 && length <= dense.bytes() - offset) return absl::OkStatus();
  return Invalid(length, " bytes at offset ", offset, " do not lie within a tensor of ",
                 dense.bytes(), " bytes");
}

// Runs `work` where the tensor is.
absl::Status RunFor(const Dense& dense, absl::FunctionRef<void()> work) {
  const auto step = [&] {
    work();
    return absl::OkStatus();
  };
  return dense.device == nullptr ? step() : dense.device->Run(step, {.urgent = true});
}

absl::Status WriteRange(const Dense& dense, int64_t offset, const absl::Cord& bytes) {
  char* to = static_cast<char*>(dense.tensor.mutable_data_ptr()) + offset;
  return RunFor(dense, [&] {
    dense.device == nullptr ? CopyCord(bytes, to) : dense.device->Deliver(to, bytes);
  });
}

}  // namespace

class HeldTensors::Entry {
 public:
  enum Kind { kUpload, kDownload, kKeptResult };

  Entry(Dense tensor, Kind kind) : dense(std::move(tensor)), kind_(kind) {
    if (kind == kUpload) return;
    claimed_ = written_ = dense.bytes();
    ranges_[0] = dense.bytes();
  }

  // Copies outside the lock, so that connections fill one tensor in parallel.
  absl::Status Write(int64_t offset, const absl::Cord& bytes) {
    TG_RETURN_IF_ERROR(CheckRange(dense, offset, std::ssize(bytes)));
    TG_ASSIGN_OR_RETURN(const auto gaps, Claim(offset, offset + std::ssize(bytes)));
    int64_t copied = 0;
    absl::Status status;
    for (const auto& [begin, end] : gaps) {
      status.Update(WriteRange(dense, begin, bytes.Subcord(begin - offset, end - begin)));
      copied += end - begin;
    }
    absl::MutexLock lock(mutex_);
    written_ += copied;
    failure_.Update(status);
    return status;
  }

  // Of any write. What it had claimed can never be written again.
  absl::Status failure() const {
    absl::MutexLock lock(mutex_);
    return failure_;
  }

  int64_t Missing() const {
    absl::MutexLock lock(mutex_);
    // A repeated write is acknowledged even while the first is still copying.
    mutex_.Await(absl::Condition(this, &Entry::Settled));
    return dense.bytes() - claimed_;
  }

  bool InTransfer() const { return kind_ == kDownload || Missing() > 0; }

  const Dense dense;
  absl::Time last_used = absl::Now();  // guarded by the lock of the HeldTensors

 private:
  using Range = std::pair<int64_t, int64_t>;

  bool Settled() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return claimed_ < dense.bytes() || written_ == claimed_;
  }

  // Returns the parts of [begin, end) that no earlier write has claimed.
  absl::StatusOr<std::vector<Range>> Claim(int64_t begin, int64_t end) {
    absl::MutexLock lock(mutex_);
    if (ranges_.size() > kMostRanges) {
      return Invalid("the tensor is being written in over ", kMostRanges, " separate ranges");
    }
    std::vector<Range> gaps;
    Range merged = {begin, end};
    auto next = ranges_.upper_bound(begin);
    if (next != ranges_.begin() && std::prev(next)->second >= begin) --next;
    for (; next != ranges_.end() && next->first <= end; next = ranges_.erase(next)) {
      if (begin < next->first) gaps.emplace_back(begin, next->first);
      begin = std::max(begin, next->second);
      merged = {std::min(merged.first, next->first), std::max(merged.second, next->second)};
    }
    if (begin < end) gaps.emplace_back(begin, end);
    ranges_.insert(merged);
    for (const auto& [from, to] : gaps) claimed_ += to - from;
    return gaps;
  }

  const Kind kind_;
  mutable absl::Mutex mutex_;
  std::map<int64_t, int64_t> ranges_ ABSL_GUARDED_BY(mutex_);  // claimed: each begin to its end
  int64_t claimed_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t written_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
};

HeldTensors::HeldTensors(base::MemoryBudget& host_memory, const base::Limits& limits)
    : host_memory_(host_memory), limits_(limits), sweeper_([this] { DropIdleTensors(); }) {}

HeldTensors::~HeldTensors() {
  absl::MutexLock lock(mutex_);
  closing_ = true;
}

absl::StatusOr<std::string> HeldTensors::Create(const Layout& layout, backend::Device* device) {
  TG_ASSIGN_OR_RETURN(const int64_t bytes, layout.Bytes(limits_));
  Dense dense{.device = device, .texts = layout.texts};
  TG_RETURN_IF_ERROR(Reserve(dense, bytes, "the tensor"));
  const c10::Device place = device != nullptr ? device->torch_device() : c10::kCPU;
  TG_RETURN_IF_ERROR(RunFor(dense, [&] {
    dense.tensor = at::empty(layout.shape, at::dtype(layout.type).device(place));
  }));
  return Add(std::make_shared<Entry>(std::move(dense), Entry::kUpload));
}

absl::Status HeldTensors::Write(std::string_view name, int64_t offset, const absl::Cord& bytes) {
  TG_ASSIGN_OR_RETURN(const std::shared_ptr<Entry> entry, Use(name));
  return entry->Write(offset, bytes);
}

absl::StatusOr<std::string> HeldTensors::Hold(Dense dense, bool kept) {
  if (!dense.reservation) TG_RETURN_IF_ERROR(Reserve(dense, dense.bytes(), "the result"));
  return Add(
      std::make_shared<Entry>(std::move(dense), kept ? Entry::kKeptResult : Entry::kDownload));
}

absl::StatusOr<Dense> HeldTensors::Find(std::string_view name) const {
  TG_ASSIGN_OR_RETURN(const std::shared_ptr<Entry> entry, Use(name));
  if (const int64_t missing = entry->Missing(); missing > 0) {
    return absl::FailedPreconditionError(absl::StrCat("the tensor ", base::Quoted(name), " lacks ",
                                                      missing, " of its ", entry->dense.bytes(),
                                                      " bytes"));
  }
  TG_RETURN_IF_ERROR(entry->failure());
  return entry->dense;
}

void HeldTensors::Drop(std::string_view name) {
  decltype(entries_)::node_type dropped;  // freed outside the lock
  absl::MutexLock lock(mutex_);
  dropped = entries_.extract(name);
}

HeldTensors::Totals HeldTensors::totals() const {
  absl::MutexLock lock(mutex_);
  Totals totals{.tensors = std::ssize(entries_)};
  for (const auto& [name, entry] : entries_) totals.bytes += entry->dense.bytes();
  return totals;
}

absl::Status HeldTensors::Reserve(Dense& dense, int64_t bytes, std::string_view purpose) const {
  base::MemoryBudget& memory = dense.device != nullptr ? dense.device->memory() : host_memory_;
  TG_ASSIGN_OR_RETURN(base::Reservation room, memory.Reserve(bytes, purpose));
  dense.reservation = std::make_shared<base::Reservation>(std::move(room));
  return absl::OkStatus();
}

absl::StatusOr<std::string> HeldTensors::Add(std::shared_ptr<Entry> entry) {
  char random[16];
  if (getentropy(random, sizeof random) != 0) return absl::ErrnoToStatus(errno, "getentropy");
  std::string name = absl::BytesToHexString({random, sizeof random});
  absl::MutexLock lock(mutex_);
  TG_RETURN_IF_ERROR(limits_.kept_tensors.Check(std::ssize(entries_) + 1));
  entries_[name] = std::move(entry);
  return name;
}

absl::StatusOr<std::shared_ptr<HeldTensors::Entry>> HeldTensors::Use(std::string_view name) const {
  absl::MutexLock lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    return absl::NotFoundError(absl::StrCat(
        "no tensor ", base::Quoted(name),
        " is held here: it was dropped, lay idle for too long, or belongs to another server"));
  }
  found->second->last_used = absl::Now();
  return found->second;
}

void HeldTensors::DropIdleTensors() {
  for (;;) {
    std::vector<std::shared_ptr<Entry>> dropped;  // freed outside the lock
    absl::MutexLock lock(mutex_);
    if (mutex_.AwaitWithTimeout(absl::Condition(&closing_), absl::Milliseconds(500))) return;
    const absl::Time now = absl::Now();
    absl::erase_if(entries_, [&](const auto& named) {
      const Entry& entry = *named.second;
      const base::Limit& seconds =
          entry.InTransfer() ? limits_.idle_upload_seconds : limits_.idle_tensor_seconds;
      if (now - entry.last_used < absl::Seconds(seconds.value)) return false;
      dropped.push_back(named.second);
      return true;
    });
  }
}

absl::StatusOr<absl::Cord> ReadRange(const Dense& dense, int64_t offset, int64_t length) {
  TG_RETURN_IF_ERROR(CheckRange(dense, offset, length));
  const std::string_view range(static_cast<const char*>(dense.tensor.const_data_ptr()) + offset,
                               length);
  if (dense.tensor.is_cpu()) return absl::MakeCordFromExternal(range, [tensor = dense.tensor] {});
  absl::Cord fetched;
  TG_RETURN_IF_ERROR(RunFor(dense, [&] { fetched = dense.device->Fetch(range.data(), length); }));
  return fetched;
}

}  // namespace tilegraph::engine
