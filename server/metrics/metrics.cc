#include "server/metrics/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"

namespace tilegraph::metrics {
namespace {

using prometheus::Counter;
using prometheus::Histogram;

const Histogram::BucketBoundaries kSeconds = {5e-5, 1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3,
                                              5e-3, 0.01, 0.025,  0.05, 0.1,  0.25,
                                              0.5,  1,    2.5,    10,   60};
const Histogram::BucketBoundaries kBatchSizes = {1, 2, 4, 8, 16, 32, 64, 128, 256};

// The series of one metric, by the values of its one or two labels. A prometheus::Family would
// build, check and hash a map of strings under an exclusive lock for each request.
template <typename Metric>
class Series {
 public:
  Series(prometheus::Registry& registry, const std::string& name, const std::string& help,
         std::vector<std::string> labels, Histogram::BucketBoundaries buckets = {})
      : family_(prometheus::detail::Builder<Metric>().Name(name).Help(help).Register(registry)),
        labels_(std::move(labels)),
        buckets_(std::move(buckets)) {}

  Metric& With(std::string_view first, std::string_view second = {}) {
    const std::string key = absl::StrCat(first, " ", second);
    {
      absl::ReaderMutexLock lock(mutex_);
      if (auto found = known_.find(key); found != known_.end()) return *found->second;
    }
    prometheus::Labels labels = {{labels_[0], std::string(first)}};
    if (labels_.size() > 1) labels.emplace(labels_[1], second);
    absl::MutexLock lock(mutex_);
    if constexpr (std::is_same_v<Metric, Histogram>) {
      return *(known_[key] = &family_.Add(labels, buckets_));
    } else {
      return *(known_[key] = &family_.Add(labels));
    }
  }

 private:
  prometheus::Family<Metric>& family_;
  const std::vector<std::string> labels_;
  const Histogram::BucketBoundaries buckets_;
  absl::Mutex mutex_;
  absl::flat_hash_map<std::string, Metric*> known_ ABSL_GUARDED_BY(mutex_);
};

std::vector<prometheus::MetricFamily> CollectGauges(const Snapshot& snapshot, bool ready,
                                                    absl::Time started) {
  prometheus::Registry registry;
  auto set = [&](const char* name, const char* help, const prometheus::Labels& labels,
                 int64_t value) {
    prometheus::BuildGauge().Name(name).Help(help).Register(registry).Add(labels).Set(value);
  };
  set("tilegraph_start_time_seconds", "When the process started, in Unix time.", {},
      absl::ToUnixSeconds(started));
  set("tilegraph_ready", "1 while the server should get traffic.", {}, ready);
  set("tilegraph_queued_requests", "Requests waiting for a device.", {}, snapshot.queued_requests);
  set("tilegraph_host_memory_used_bytes", "Host memory held for requests in flight.", {},
      snapshot.host_used_bytes);
  set("tilegraph_host_memory_budget_bytes", "Host memory that requests in flight may hold.", {},
      snapshot.host_budget_bytes);
  set("tilegraph_load_failures", "Stored or published graphs and models that cannot be loaded.", {},
      snapshot.load_failures);
  for (const Snapshot::Device& device : snapshot.devices) {
    set("tilegraph_device_info", "A device, and the kernel family chosen for it.",
        {{"device", device.name}, {"gpu", device.gpu}, {"family", device.family}}, 1);
    set("tilegraph_device_memory_used_bytes", "Device memory that is reserved.",
        {{"device", device.name}}, device.used_bytes);
    set("tilegraph_device_memory_budget_bytes", "Device memory that the server may reserve.",
        {{"device", device.name}}, device.budget_bytes);
  }
  for (const Snapshot::Graph& graph : snapshot.graphs) {
    const prometheus::Labels name = {{"graph", graph.name}};
    set("tilegraph_graph_info", "A resident graph, its device, and the kernel chosen for it.",
        {{"graph", graph.name}, {"device", graph.device}, {"kernel", graph.kernel}}, 1);
    set("tilegraph_graph_version", "The version being served.", name, graph.version);
    set("tilegraph_graph_entries", "Stored entries of the graph's matrix.", name, graph.entries);
    set("tilegraph_graph_resident_bytes", "Device memory that the graph holds.", name,
        graph.resident_bytes);
  }
  for (const Snapshot::Model& model : snapshot.models) {
    const prometheus::Labels name = {{"model", model.name}};
    set("tilegraph_model_version", "The version being served.", name, model.version);
    set("tilegraph_model_resident_bytes", "Memory that the model's weights hold.", name,
        model.resident_bytes);
  }
  return registry.Collect();
}

}  // namespace

struct Metrics::Families {
  const absl::Time started = absl::Now();
  prometheus::Registry registry;
  Series<Counter> calls{
      registry, "tilegraph_requests_total", "RPCs that have ended.", {"method", "code"}};
  Series<Histogram> latencies{registry,
                              "tilegraph_request_duration_seconds",
                              "Time from the arrival of a successful RPC to its status.",
                              {"method"},
                              kSeconds};
  Series<Histogram> stages{registry,
                           "tilegraph_stage_duration_seconds",
                           "Time that a request spent in queue, transfer and compute.",
                           {"operation", "stage"},
                           kSeconds};
  Series<Histogram> batches{registry,
                            "tilegraph_batch_requests",
                            "Requests that ran together.",
                            {"operation"},
                            kBatchSizes};
  Series<Counter> kernels{registry,
                          "tilegraph_kernel_requests_total",
                          "Requests by the kernel that served them.",
                          {"kernel"}};
  Series<Counter> cache{registry,
                        "tilegraph_cache_lookups_total",
                        "Node queries by whether cached outputs answered them.",
                        {"result"}};
};

Metrics::Metrics() : families_(std::make_unique<Families>()) {}
Metrics::~Metrics() = default;

void Metrics::RecordCall(std::string_view method, absl::StatusCode code, absl::Duration latency) {
  families_->calls.With(method, absl::StatusCodeToString(code)).Increment();
  // Refusals are quick, and would make an overloaded server look fast.
  if (code == absl::StatusCode::kOk) {
    families_->latencies.With(method).Observe(absl::ToDoubleSeconds(latency));
  }
}

void Metrics::RecordStages(std::string_view operation, const Stages& stages) {
  families_->stages.With(operation, "queue").Observe(absl::ToDoubleSeconds(stages.queue));
  families_->stages.With(operation, "transfer").Observe(absl::ToDoubleSeconds(stages.transfer));
  families_->stages.With(operation, "compute").Observe(absl::ToDoubleSeconds(stages.compute));
}

void Metrics::RecordBatch(std::string_view operation, int requests) {
  families_->batches.With(operation).Observe(requests);
}

void Metrics::RecordKernel(std::string_view kernel) { families_->kernels.With(kernel).Increment(); }

void Metrics::RecordCacheLookup(bool hit) {
  families_->cache.With(hit ? "hit" : "miss").Increment();
}

std::string Metrics::Render(const Snapshot& snapshot, bool ready) const {
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(families_->registry.Collect()) +
         serializer.Serialize(CollectGauges(snapshot, ready, families_->started));
}

}  // namespace tilegraph::metrics
