#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/match.h"
#include "common/status.h"

#define EXPECT_OK(expression) EXPECT_THAT(expression, ::tilegraph::IsOk())
#define ASSERT_OK(expression) ASSERT_THAT(expression, ::tilegraph::IsOk())

// ASSERT_OK_AND_ASSIGN(Csr matrix, Parse(bytes));
#define ASSERT_OK_AND_ASSIGN(target, ...) \
  ASSERT_OK_AND_ASSIGN_VIA(TG_JOIN(tg_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations
#define ASSERT_OK_AND_ASSIGN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                        \
  ASSERT_TRUE(result.ok()) << result.status();        \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

namespace tilegraph {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER(IsOk, "") {
  *result_listener << StatusOf(arg);
  return arg.ok();
}

// Matches a Status or StatusOr with this code, whose message contains `text`.
MATCHER_P2(FailsWith, code, text, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).code() == code && absl::StrContains(StatusOf(arg).message(), text);
}

}  // namespace tilegraph
