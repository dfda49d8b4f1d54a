// Feeds each parser seeded mutations of valid input. TILEGRAPH_FUZZ_RUNS makes it go on for longer,
// which finds most in a build with sanitizers.

#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "tests/fuzz/targets.h"

namespace tilegraph::fuzz {
namespace {

constexpr std::string_view kTokens[] = {"\n",
                                        "\r",
                                        " ",
                                        "\t",
                                        ",",
                                        ";",
                                        "\"",
                                        "'",
                                        "#",
                                        "%",
                                        ".",
                                        "-",
                                        "e",
                                        "0",
                                        "1",
                                        "9",
                                        "[",
                                        "]",
                                        "()",
                                        "{}",
                                        "nan",
                                        "null",
                                        "\xff",
                                        {"\0", 1},
                                        "2147483648",
                                        "9223372036854775807",
                                        "-9223372036854775808"};

void Mutate(std::string& input, std::mt19937& random) {
  const size_t at = random() % (input.size() + 1), length = random() % 12;
  const std::string_view token = kTokens[random() % std::size(kTokens)];
  switch (random() % 8) {
    case 0:
      input.erase(at, length);
      break;
    case 1:
      input.insert(at, token);
      break;
    case 2:
      input.insert(at, input.substr(random() % (input.size() + 1), length));
      break;
    case 3:
      input.resize(at);
      break;
    case 4:
      if (at < input.size()) input[at] = static_cast<char>(input[at] ^ (1 << random() % 8));
      break;
    default:  // keeps the offsets in a binary format
      input.replace(at, token.size(), token);
  }
}

class FuzzTest : public testing::TestWithParam<size_t> {};

TEST_P(FuzzTest, MutatedInputIsReadSoundlyOrRefused) {
  const Target& target = Targets()[GetParam()];
  for (const std::string& seed : target.seeds) ASSERT_TRUE(target.parse(seed)) << seed;

  const char* asked = std::getenv("TILEGRAPH_FUZZ_RUNS");
  const int64_t runs = asked ? std::stol(asked) : 3000;
  std::mt19937 random(GetParam());
  int64_t accepted = 0;
  for (int64_t run = 0; run < runs; ++run) {
    std::string input = target.seeds[random() % target.seeds.size()];
    for (int changes = 1 + random() % 4; changes > 0; --changes) Mutate(input, random);
    ASSERT_NO_THROW(accepted += target.parse(input)) << testing::PrintToString(input);
  }
  EXPECT_GT(accepted, 0) << "no mutation got past the first checks";
  EXPECT_LT(accepted, runs);
}

INSTANTIATE_TEST_SUITE_P(Parsers, FuzzTest, testing::Range<size_t>(0, Targets().size()),
                         [](const auto& info) { return std::string(Targets()[info.param].name); });

}  // namespace
}  // namespace tilegraph::fuzz
