#include "server/engine/output_cache.h"

namespace tilegraph::engine {

Dense CachedOutput::on_device() const {
  absl::MutexLock lock(mutex_);
  return on_device_;
}

Dense CachedOutput::on_host() const {
  absl::MutexLock lock(mutex_);
  return on_device_.defined() && on_device_.tensor.is_cpu() ? on_device_ : on_host_;
}

void CachedOutput::SetOnDevice(Dense rows) {
  absl::MutexLock lock(mutex_);
  on_device_ = std::move(rows);
}

void CachedOutput::SetOnHost(Dense rows) {
  absl::MutexLock lock(mutex_);
  on_host_ = std::move(rows);
}

bool CachedOutput::Spend(absl::Duration time, absl::Duration price) {
  absl::MutexLock lock(mutex_);
  spent_ += time;
  return spent_ >= price && !std::exchange(paying_, true);
}

void CachedOutput::Settle() {
  absl::MutexLock lock(mutex_);
  spent_ = absl::ZeroDuration();
  paying_ = false;
}

std::pair<std::shared_ptr<CachedOutput>, bool> OutputCache::FindOrAdd(const Key& key) {
  absl::MutexLock lock(mutex_);
  std::shared_ptr<CachedOutput>& output = outputs_[key];
  const bool added = output == nullptr;
  if (added) output = std::make_shared<CachedOutput>();
  output->last_use_ = ++uses_;
  return {output, added};
}

void OutputCache::Retire(uint64_t serial) {
  std::vector<std::shared_ptr<CachedOutput>> retired;  // freed outside the lock
  absl::MutexLock lock(mutex_);
  absl::erase_if(outputs_, [&](const auto& keyed) {
    const auto [graph, model, type] = keyed.first;
    if (graph != serial && model != serial) return false;
    keyed.second->forgotten_ = true;
    retired.push_back(keyed.second);
    return true;
  });
}

bool OutputCache::Evict(const backend::Device* device) {
  const auto takes_memory = [&](const CachedOutput& output) {
    absl::MutexLock lock(output.mutex_);
    return device == nullptr ? output.on_host_.defined() : output.on_device_.device == device;
  };
  std::shared_ptr<CachedOutput> evicted;  // freed outside the lock
  absl::MutexLock lock(mutex_);
  Key oldest;
  for (const auto& [key, output] : outputs_) {
    if (takes_memory(*output) && (!evicted || output->last_use_ < evicted->last_use_)) {
      evicted = output;
      oldest = key;
    }
  }
  if (!evicted) return false;
  evicted->forgotten_ = true;
  outputs_.erase(oldest);
  return true;
}

}  // namespace tilegraph::engine
