#include "server/store/model_version.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "common/status.h"
#include "server/store/graph_version.h"

namespace tilegraph::store {

absl::StatusOr<std::shared_ptr<ModelVersion>> ModelVersion::Create(snapshot::Model files,
                                                                   const base::Limits& limits) {
  if (!files.graph.empty()) TG_RETURN_IF_ERROR(base::CheckName("graph", files.graph, limits));
  TG_RETURN_IF_ERROR(limits.model_bytes.Check(files.description.size() + files.weights.size()));
  const auto narrow = [](const base::Limit& limit) {
    return static_cast<int32_t>(
        std::min<int64_t>(limit.value, std::numeric_limits<int32_t>::max()));
  };
  auto version = std::make_shared<ModelVersion>();
  TG_ASSIGN_OR_RETURN(version->model,
                      model::Model::Load(files.description.view(), files.weights.view(),
                                         {.weight_bytes = limits.model_bytes.value,
                                          .steps = narrow(limits.model_depth),
                                          .width = narrow(limits.width)}));
  version->serial = NextSerial();
  version->files = std::move(files);
  return version;
}

absl::Status ModelVersion::ReserveOn(backend::Device& device) const {
  {
    const absl::ReaderMutexLock lock(mutex_);
    if (memory_.contains(&device)) return absl::OkStatus();
  }
  TG_ASSIGN_OR_RETURN(base::Reservation memory,
                      device.memory().Reserve(model->summary().weight_bytes, "the model"));
  const absl::MutexLock lock(mutex_);
  memory_.try_emplace(&device, std::move(memory));
  return absl::OkStatus();
}

int64_t ModelVersion::device_bytes() const {
  const absl::ReaderMutexLock lock(mutex_);
  int64_t bytes = 0;
  for (const auto& [device, memory] : memory_) bytes += memory.bytes();
  return bytes;
}

}  // namespace tilegraph::store
