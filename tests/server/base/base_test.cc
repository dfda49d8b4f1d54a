#include <thread>

#include "server/base/limits.h"
#include "server/base/memory_budget.h"
#include "tests/support/status.h"

namespace tilegraph::base {
namespace {

using enum absl::StatusCode;

TEST(LimitsTest, RefusalNamesTheAmountAndTheFlag) {
  Limits limits;
  limits.width.value = 10;
  EXPECT_OK(limits.width.Check(10));
  EXPECT_THAT(limits.width.Check(11), FailsWith(kResourceExhausted, "11 columns"));
  EXPECT_THAT(limits.width.Check(11), FailsWith(kResourceExhausted, "--max-width"));
}

TEST(LimitsTest, AllListsEveryMember) {
  EXPECT_EQ(Limits().All().size(), sizeof(Limits) / sizeof(Limit));
}

TEST(NamesTest, OnlyPlainNamesPass) {
  for (const char* name : {"cora", "2026-01.v2", "_x"}) EXPECT_OK(CheckName("graph", name, {}));
  for (const char* name : {"..", "a/b", "-f", "a b", "a\nb", "é", "=1"}) {
    EXPECT_THAT(CheckName("graph", name, {}), FailsWith(kInvalidArgument, "cannot name a graph"));
  }
  EXPECT_THAT(CheckName("model", "", {}), FailsWith(kInvalidArgument, "no name"));
  EXPECT_THAT(CheckName("model", std::string(129, 'a'), {}),
              FailsWith(kInvalidArgument, "--max-name-length"));
}

TEST(NamesTest, QuotedTextStaysOnOneShortLine) {
  EXPECT_EQ(Quoted("a\n\"é"), R"("a\n\"é")");
  EXPECT_EQ(Quoted(std::string(79, 'a') + "é"), '"' + std::string(79, 'a') + "...\"");
  EXPECT_EQ(Quoted("caf\xe9"), R"("caf\xe9")");
}

TEST(MemoryBudgetTest, ReservationsReturnTheirBytes) {
  MemoryBudget budget("host", 4096);
  {
    ASSERT_OK_AND_ASSIGN(Reservation first, budget.Reserve(3072, "x"));
    EXPECT_THAT(budget.Reserve(2048, "the graph"),
                FailsWith(kResourceExhausted, "the graph needs 2.0 KiB of host memory, and 1.0"));
    first.ShrinkTo(2048);
    ASSERT_OK_AND_ASSIGN(first, budget.Reserve(2000, "x"));
    EXPECT_EQ(budget.used(), 2000);
  }
  EXPECT_EQ(budget.used(), 0);
}

TEST(MemoryBudgetTest, EvictsOnlyWhatIsNeeded) {
  MemoryBudget budget("host", 100);
  std::vector<Reservation> cache(10);
  for (Reservation& entry : cache) entry = budget.Reserve(10, "x").value();
  budget.SetEvictor([&] {
    if (cache.empty()) return false;
    cache.pop_back();
    return true;
  });
  EXPECT_FALSE(budget.Reserve(101, "x").ok());
  EXPECT_EQ(cache.size(), 10);
  EXPECT_OK(budget.Reserve(25, "x"));
  EXPECT_EQ(cache.size(), 7);
}

TEST(MemoryBudgetTest, ThreadsNeverOverdraw) {
  MemoryBudget budget("host", 10);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 5000; ++i) {
        const auto held = budget.Reserve(4, "x");
        ASSERT_LE(budget.used(), 8);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(budget.used(), 0);
}

}  // namespace
}  // namespace tilegraph::base
