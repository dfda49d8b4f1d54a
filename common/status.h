#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define TG_RETURN_IF_ERROR(expression)                                            \
  do {                                                                            \
    if (absl::Status tg_status = (expression); !tg_status.ok()) return tg_status; \
  } while (false)

// TG_ASSIGN_OR_RETURN(Csr matrix, Parse(bytes));
#define TG_ASSIGN_OR_RETURN(target, ...) \
  TG_ASSIGN_OR_RETURN_VIA(TG_JOIN(tg_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations
#define TG_ASSIGN_OR_RETURN_VIA(result, target, ...)   \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define TG_JOIN(a, b) TG_JOIN_EXPANDED(a, b)
#define TG_JOIN_EXPANDED(a, b) a##b

namespace tilegraph {

// INVALID_ARGUMENT, with the pieces joined as by absl::StrCat.
template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// An error with "context: " in front of its message. OK stays OK.
inline absl::Status Within(absl::string_view context, const absl::Status& status) {
  return status.ok() ? status
                     : absl::Status(status.code(), absl::StrCat(context, ": ", status.message()));
}

}  // namespace tilegraph
