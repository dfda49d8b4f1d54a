#include "server/engine/engine.h"

#include <algorithm>
#include <future>

#include "absl/time/clock.h"
#include "common/status.h"
#include "server/engine/cost.h"
#include "server/engine/held_tensors.h"
#include "server/engine/output_cache.h"
#include "server/store/store.h"

namespace tilegraph::engine {

absl::StatusOr<std::unique_ptr<Engine>> Engine::Open(EngineOptions options,
                                                     metrics::Metrics& metrics) {
  TG_ASSIGN_OR_RETURN(auto devices, backend::Device::Open(options.devices, options.device));
  std::vector<backend::Device*> borrowed(devices.size());
  std::ranges::transform(devices, borrowed.begin(), [](const auto& one) { return one.get(); });
  if (!options.host_memory_bytes) {
    options.host_memory_bytes = base::HostMemoryBytes() / 10 * (devices[0]->gpu() ? 5 : 3);
  }
  std::unique_ptr<Engine> engine(new Engine(options, metrics, std::move(devices)));
  const auto retire = [&cache = *engine->cache_](uint64_t serial) { cache.Retire(serial); };
  TG_ASSIGN_OR_RETURN(
      engine->store_,
      store::Store::Open(std::move(borrowed), {.data_dir = options.data_dir,
                                               .repository = options.repository,
                                               .repository_interval = options.repository_interval,
                                               .limits = options.limits,
                                               .on_retire = retire}));
  engine->StartLanes();
  return engine;
}

Engine::Engine(EngineOptions options, metrics::Metrics& metrics,
               std::vector<std::unique_ptr<backend::Device>> devices)
    : options_(std::move(options)),
      metrics_(metrics),
      started_(absl::Now()),
      devices_(std::move(devices)),
      host_memory_("host", *options_.host_memory_bytes),
      cache_(std::make_unique<OutputCache>()),
      tensors_(std::make_unique<HeldTensors>(host_memory_, options_.limits)) {
  host_memory_.SetEvictor([this] { return cache_->Evict(nullptr); });
  for (const auto& device : devices_) {
    device->memory().SetEvictor([this, device = device.get()] { return cache_->Evict(device); });
  }
}

Engine::~Engine() {
  for (const auto& lane : lanes_) lane->Stop();  // all of them first, as they feed one another
}

void Engine::StartLanes() {
  const auto start = [&](LaneOptions options, int patience = 1) {
    options.max_length = limits().queue_length.value * patience;
    options.max_wait = absl::Milliseconds(limits().queue_ms.value);
    return lanes_.emplace_back(std::make_unique<Lane>(std::move(options))).get();
  };
  // A chunk belongs to a transfer that was admitted as a whole, and refusing it would waste that.
  host_lane_ = start({"transfers", std::clamp(Cores() / 2, 2, 8)}, /*patience=*/8);
  load_lane_ = start({"loads", 2});
  update_lane_ = start({"updates", 4});
  for (const auto& device : devices_) {
    // Where the CPU is the device, it has no core to spare for lingering.
    Lane* quick = start({.name = "short requests on " + device->name(),
                         .workers = std::clamp(Cores() / 3, 2, 6),
                         .urgent = true,
                         .linger = absl::Milliseconds(device->gpu() ? 1 : 0)});
    // On a GPU one long request copies while another computes. On the CPU one uses every core.
    Lane* slow = start({"long requests on " + device->name(), device->gpu() ? 2 : 1});
    device_lanes_.push_back({quick, slow});
  }
  background_lane_ = start({"background work", 1});
}

// On a thread of its own, so that its OpenMP team ends with it: see Lane::Work.
absl::Status Engine::Restore() { return std::async(&store::Store::Restore, store_.get()).get(); }

absl::Duration Engine::uptime() const { return absl::Now() - started_; }

Lane& Engine::LaneFor(const backend::Device& device, absl::Duration time) {
  const auto found = std::ranges::find(devices_, &device, &std::unique_ptr<backend::Device>::get);
  const DeviceLanes& lanes = device_lanes_[found - devices_.begin()];
  return IsQuick(time) ? *lanes.quick : *lanes.slow;
}

metrics::Snapshot Engine::Snapshot() const {
  metrics::Snapshot snapshot{.host_used_bytes = host_memory_.used(),
                             .host_budget_bytes = host_memory_.capacity(),
                             .load_failures = std::ssize(store_->Problems())};
  for (const auto& device : devices_) {
    const std::optional<kernels::Gpu>& gpu = device->gpu();
    snapshot.devices.push_back({.name = device->name(),
                                .gpu = gpu ? gpu->name : "",
                                .family = std::string(gpu ? kernels::NameOf(gpu->family) : ""),
                                .used_bytes = device->memory().used(),
                                .budget_bytes = device->memory().capacity()});
  }
  for (const store::GraphHandle& graph : store_->ListGraphs()) {
    snapshot.graphs.push_back(
        {.name = graph->name,
         .device = graph->device().name(),
         .kernel = std::string(graph->matrix->base()->KernelFor(at::kFloat, /*width=*/128)),
         .version = graph->version,
         .entries = graph->matrix->entries(),
         .resident_bytes = graph->device_bytes()});
  }
  for (const store::ModelHandle& model : store_->ListModels()) {
    snapshot.models.push_back({model->name, model->version, model->device_bytes()});
  }
  for (const auto& lane : lanes_) snapshot.queued_requests += lane->waiting();
  return snapshot;
}

}  // namespace tilegraph::engine
