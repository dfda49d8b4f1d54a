#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "formats/arrays/bytes.h"
#include "server/backend/changes.h"
#include "server/base/limits.h"
#include "server/store/graph_version.h"
#include "server/store/update.h"

namespace tilegraph::store {

// An update that has been checked against one version, with its ids turned into numbers. This is
// what the log holds, so replaying it depends on no rule of checking.
struct Batch {
  Ids added_ids;
  Ids added_item_ids;
  // The entries are those of GraphVersion::matrix, and the feature rows those of its nodes.
  backend::Changes changes;

  // About what it takes in the log.
  int64_t bytes() const;
};

// An error names the part of the update and the item.
absl::StatusOr<Batch> Resolve(const GraphVersion& graph, const Update& update,
                              const base::Limits& limits);

// Each batch was resolved against the outcome of those before it, and raises the version by 1.
absl::StatusOr<std::shared_ptr<GraphVersion>> Apply(const GraphVersion& graph,
                                                    std::span<const Batch> batches);

// A batch as a safetensors file.
absl::StatusOr<std::string> Serialize(const Batch& batch);
absl::StatusOr<Batch> ParseBatch(const formats::Bytes& file);

// Tells the retry of an update from another update under the same id.
uint32_t Fingerprint(const Update& update);

}  // namespace tilegraph::store
