#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/base/limits.h"
#include "server/base/memory_budget.h"
#include "server/model/model.h"
#include "snapshot/snapshot.h"

namespace tilegraph::store {

// One version of a resident model. Thread-safe; holding it pins its memory.
class ModelVersion {
 public:
  // Checks and parses the files, and leaves the name and the version to the caller.
  static absl::StatusOr<std::shared_ptr<ModelVersion>> Create(snapshot::Model files,
                                                              const base::Limits& limits);

  std::string name;
  int64_t version = 0;
  uint64_t serial = 0;    // as in GraphVersion
  snapshot::Model files;  // as they were loaded, with the graph that it is bound to
  std::shared_ptr<const model::Model> model;

  // Call it before running the model on `device`. The first call reserves room for the weights
  // there, which lasts as long as this version.
  absl::Status ReserveOn(backend::Device& device) const;

  int64_t device_bytes() const;  // on all devices together

 private:
  mutable absl::Mutex mutex_;
  mutable absl::flat_hash_map<const backend::Device*, base::Reservation> memory_
      ABSL_GUARDED_BY(mutex_);
};

using ModelHandle = std::shared_ptr<const ModelVersion>;

}  // namespace tilegraph::store
