#include "server/base/limits.h"

#include "common/names.h"
#include "common/quoted.h"
#include "common/status.h"

namespace tilegraph::base {

absl::Status Limit::Check(int64_t amount) const {
  if (amount <= value) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(amount, " ", what, " is over the limit of ",
                                                   value, "; the server's ", flag, " sets it"));
}

std::vector<Limit*> Limits::All() {
  return {&nodes,
          &entries,
          &width,
          &name_length,
          &node_name_length,
          &upload_bytes,
          &idle_upload_seconds,
          &model_bytes,
          &model_depth,
          &query_nodes,
          &update_items,
          &kept_tensors,
          &idle_tensor_seconds,
          &queue_length,
          &queue_ms};
}

absl::Status CheckName(std::string_view kind, std::string_view name, const Limits& limits) {
  if (absl::Status length = limits.name_length.Check(std::ssize(name)); !length.ok()) {
    return Invalid("the ", kind, " name ", Quoted(name), " is too long: ", length.message());
  }
  return CheckSpelling(kind, name);
}

std::string Quoted(std::string_view text) { return tilegraph::Quoted(text, '"'); }

}  // namespace tilegraph::base
