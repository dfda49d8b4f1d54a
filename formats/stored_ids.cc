#include "formats/stored_ids.h"

#include "common/status.h"

namespace tilegraph::formats {

void PutIds(const NodeIds& ids, const std::string& name, NamedArrays& arrays) {
  if (const auto* integers = std::get_if<0>(&ids)) {
    arrays[name] = Array::Of(*integers);
    return;
  }
  std::string joined;
  std::vector<int64_t> ends;
  for (const std::string& id : std::get<1>(ids)) ends.push_back(std::ssize(joined += id));
  arrays[name] = {DType::kUInt8, {std::ssize(joined)}, Bytes::Of(std::move(joined))};
  arrays[name + "_ends"] = Array::Of(std::move(ends));
}

absl::StatusOr<std::optional<NodeIds>> GetIds(const NamedArrays& arrays, const std::string& name) {
  const auto stored = arrays.find(name), stored_ends = arrays.find(name + "_ends");
  if (stored == arrays.end()) return std::nullopt;
  if (stored_ends == arrays.end()) return ToVector<int64_t>(stored->second);

  TG_ASSIGN_OR_RETURN(const std::vector<int64_t> ends, ToVector<int64_t>(stored_ends->second));
  const std::string_view joined = stored->second.data.view();
  std::vector<std::string> ids;
  ids.reserve(ends.size());
  int64_t start = 0;
  for (const int64_t end : ends) {
    if (end < start || end > std::ssize(joined)) {
      return absl::DataLossError(absl::StrCat(name, "_ends holds the bad position ", end));
    }
    ids.emplace_back(joined.substr(start, end - start));
    start = end;
  }
  return ids;
}

}  // namespace tilegraph::formats
