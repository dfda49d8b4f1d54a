#include "server/engine/held_tensors.h"

#include <random>

#include "absl/time/clock.h"
#include "tests/support/status.h"

namespace tilegraph::engine {
namespace {

using enum absl::StatusCode;

class HeldTensorsTest : public testing::Test {
 protected:
  base::MemoryBudget memory_{"host", 1000};
  base::Limits limits_;
};

TEST_F(HeldTensorsTest, EachByteKeepsTheFirstValueOfRandomOverlappingWrites) {
  HeldTensors tensors(memory_, limits_);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable on purpose
  for (int round = 0; round < 50; ++round) {
    constexpr int kSize = 64;
    ASSERT_OK_AND_ASSIGN(const std::string name, tensors.Create({at::kByte, {kSize}}));
    std::string expected(kSize, '\0');
    while (const auto missing = std::ranges::count(expected, '\0')) {
      ASSERT_THAT(tensors.Find(name),
                  FailsWith(kFailedPrecondition, absl::StrCat("lacks ", missing, " of")));
      const int offset = random() % kSize, length = std::min<int>(random() % 12, kSize - offset);
      std::string bytes(length, '\0');
      for (int i = 0; i < length; ++i) {
        bytes[i] = static_cast<char>('a' + random() % 26);
        if (expected[offset + i] == '\0') expected[offset + i] = bytes[i];
      }
      ASSERT_OK(tensors.Write(name, offset, absl::Cord(bytes)));
    }
    ASSERT_OK(tensors.Write(name, 0, absl::Cord(std::string(kSize, '!'))));
    ASSERT_OK_AND_ASSIGN(const Dense whole, tensors.Find(name));
    EXPECT_EQ(ReadRange(whole, 0, kSize).value(), expected);
    tensors.Drop(name);
  }
  EXPECT_EQ(memory_.used(), 0);
}

TEST_F(HeldTensorsTest, RangesMustLieWithinTheTensor) {
  HeldTensors tensors(memory_, limits_);
  ASSERT_OK_AND_ASSIGN(const std::string name, tensors.Create({at::kFloat, {2}}));
  for (const int64_t offset : {int64_t{-1}, int64_t{5}, std::numeric_limits<int64_t>::max()}) {
    EXPECT_THAT(tensors.Write(name, offset, absl::Cord("abcd")),
                FailsWith(kInvalidArgument, absl::StrCat("offset ", offset)));
    EXPECT_FALSE(ReadRange(DenseOf(std::vector<float>(2)), offset, 4).ok());
  }
}

TEST_F(HeldTensorsTest, ATensorInUseStaysCountedAfterItIsDropped) {
  HeldTensors tensors(memory_, limits_);
  ASSERT_OK_AND_ASSIGN(const auto name, tensors.Hold(DenseOf(std::vector<float>(200)), true));
  ASSERT_OK_AND_ASSIGN(Dense in_use, tensors.Find(name));
  tensors.Drop(name);
  EXPECT_THAT(tensors.Find(name), FailsWith(kNotFound, name));
  EXPECT_THAT(tensors.Create({at::kByte, {300}}), FailsWith(kResourceExhausted, "300 B"));
  in_use = {};
  EXPECT_OK(tensors.Create({at::kByte, {300}}));
}

TEST_F(HeldTensorsTest, StalledTransfersGoBeforeKeptTensors) {
  limits_.idle_upload_seconds.value = 0;
  HeldTensors tensors(memory_, limits_);
  const Dense result = DenseOf(std::vector<float>(2));
  ASSERT_OK_AND_ASSIGN(const std::string kept, tensors.Hold(result, /*kept=*/true));
  ASSERT_OK(tensors.Hold(result, /*kept=*/false));
  ASSERT_OK(tensors.Create({at::kByte, {100}}));
  for (int i = 0; i < 500 && memory_.used() > 8; ++i) absl::SleepFor(absl::Milliseconds(20));
  EXPECT_EQ(memory_.used(), 8);
  EXPECT_OK(tensors.Find(kept));
}

TEST_F(HeldTensorsTest, TheirNumberIsLimited) {
  limits_.kept_tensors.value = 1;
  HeldTensors tensors(memory_, limits_);
  ASSERT_OK(tensors.Create({at::kByte, {1}}));
  EXPECT_THAT(tensors.Create({at::kByte, {1}}),
              FailsWith(kResourceExhausted, "--max-kept-tensors"));
  EXPECT_EQ(memory_.used(), 1);
}

}  // namespace
}  // namespace tilegraph::engine
