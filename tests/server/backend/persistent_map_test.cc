#include "server/backend/persistent_map.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <map>
#include <random>
#include <vector>

namespace tilegraph::backend {
namespace {

TEST(PersistentMapTest, CopiesKeepWhatTheyHeld) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat
  std::vector<std::pair<PersistentMap<int>, std::map<int32_t, int>>> versions(1);
  for (int step = 0; step < 300; ++step) {
    versions.push_back(versions[random() % versions.size()]);
    // Either side of a copy may be the one that is edited.
    auto& [map, expected] = versions[random() % versions.size()];
    for (int i = 0; i < 5; ++i) {
      const int32_t key = random() >> (1 + random() % 31);
      expected[key] += step;
      if (i % 2 == 0) map.Edit(key) += step;
      if (i % 2 == 1) map.Set(key, expected[key]);
    }
  }
  for (const auto& [map, expected] : versions) {
    std::vector<std::pair<const int32_t, int>> held;
    map.ForEach([&](int32_t key, int value) { held.emplace_back(key, value); });
    ASSERT_TRUE(std::ranges::equal(held, expected));
    EXPECT_EQ(map.size(), expected.size());
    for (const int32_t key : {0, 1, 17, 4096, std::numeric_limits<int32_t>::max()}) {
      ASSERT_EQ(map.Find(key) != nullptr, expected.contains(key));
    }
  }
}

}  // namespace
}  // namespace tilegraph::backend
