#include "formats/column_names.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

namespace tilegraph::formats {
namespace {

// Lists of words, separated by spaces.
constexpr std::string_view kSources = "source src from";
constexpr std::string_view kTargets = "target dst dest destination tgt trg to";
constexpr std::string_view kFillers = "node vertex ids id index idx name account user address key";

struct Pair {
  std::string_view sources, targets;
  Evidence evidence;
};

// The first that fits counts. Weak ones could be the ids of an edge.
constexpr Pair kPairs[] = {
    {kSources, kTargets, Evidence::kStrong},
    {"origin orig", kTargets, Evidence::kStrong},
    {"sender", "receiver recipient", Evidence::kStrong},
    {"payer", "payee", Evidence::kStrong},
    {"citing", "cited", Evidence::kStrong},
    {"follower", "followee followed", Evidence::kStrong},
    {"user customer", "item product movie", Evidence::kStrong},
    {"head", "tail", Evidence::kWeak},
    {"start", "end", Evidence::kWeak},
    {"1", "2", Evidence::kWeak},
    {"a", "b", Evidence::kWeak},
    {"u", "v", Evidence::kWeak},
};

bool Among(std::string_view word, std::string_view words) {
  const auto list = absl::StrSplit(words, ' ');
  return std::find(list.begin(), list.end(), word) != list.end();
}

// "Edge_Weight (kg)" is "edgeweight".
std::string Plain(std::string_view name) {
  std::string plain = absl::AsciiStrToLower(name.substr(0, std::min<size_t>(name.find('('), 100)));
  std::erase_if(plain, [](char c) { return absl::ascii_isascii(c) && !absl::ascii_isalnum(c); });
  return plain;
}

// "FromNodeId" is "from".
std::string Stem(std::string_view name) {
  std::string stem = Plain(name);
  for (const bool at_end : {true, true, false, false}) {
    for (const std::string_view filler : absl::StrSplit(kFillers, ' ')) {
      if (stem.size() > filler.size() &&
          (at_end ? stem.ends_with(filler) : stem.starts_with(filler))) {
        stem.erase(at_end ? stem.size() - filler.size() : 0, filler.size());
        break;
      }
    }
  }
  return stem;
}

// "toAcct" and "to_acct" have the words "to" and "acct".
bool HasWord(std::string_view name, std::string_view words) {
  std::string spaced;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i > 0 && absl::ascii_islower(name[i - 1]) && absl::ascii_isupper(name[i])) spaced += ' ';
    spaced += absl::ascii_isalpha(name[i]) ? absl::ascii_tolower(name[i]) : ' ';
  }
  const auto own = absl::StrSplit(spaced, ' ');
  return std::any_of(own.begin(), own.end(),
                     [&](std::string_view word) { return Among(word, words); });
}

}  // namespace

std::optional<EdgeEnds> FindEdgeEnds(std::span<const std::string_view> names) {
  std::vector<std::string> stems;
  for (const std::string_view name : names) {
    stems.push_back(std::ranges::any_of(name, absl::ascii_isalpha) ? Stem(name) : "");
  }
  const auto only = [&](std::string_view words) -> std::optional<int> {
    const auto fits = [&](const std::string& stem) { return Among(stem, words); };
    if (std::ranges::count_if(stems, fits) != 1) return std::nullopt;
    return std::ranges::find_if(stems, fits) - stems.begin();
  };
  for (const Pair& pair : kPairs) {
    const std::optional<int> source = only(pair.sources), target = only(pair.targets);
    if (source && target) return EdgeEnds{*source, *target, pair.evidence};
  }
  return std::nullopt;
}

bool NamesTargetFirst(std::string_view first, std::string_view second) {
  return Among(Stem(first), kTargets) || Among(Stem(second), kSources) ||
         std::ranges::any_of(kPairs, [&](const Pair& pair) {
           return pair.evidence == Evidence::kStrong && HasWord(first, pair.targets) &&
                  HasWord(second, pair.sources);
         });
}

bool NamesWeight(std::string_view name) {
  return Among(Plain(name), "weight weights edgeweight w wt value");
}

bool NamesEdgeAttribute(std::string_view name) {
  const std::string plain = Plain(name);
  return NamesWeight(name) || NamesRowIndex(name) ||
         Among(plain, "id edgeid key ts t year label rating score amount count sign relation") ||
         absl::StrContains(plain, "time") || plain.ends_with("date") || plain.ends_with("type");
}

bool NamesRowIndex(std::string_view name) {
  return name.empty() || Among(Plain(name), "index unnamed0");
}

bool NamesNode(std::string_view name) {
  return Among(Plain(name), "id ids node nodes nodeid nodeidx nodeindex nodename vertex vertexid");
}

bool NamesSomeId(std::string_view name) {
  const std::string lower = absl::AsciiStrToLower(name);
  // Not "paid" or "VALID".
  return NamesNode(name) || name.ends_with("Id") || lower.ends_with("_id") ||
         lower.ends_with(" id") || lower.ends_with("-id") || lower.ends_with(":id") ||
         Among(Stem(name), "name user account acct customer item product paper tx");
}

bool NamesLabel(std::string_view name) { return Among(Plain(name), "label labels class target"); }

}  // namespace tilegraph::formats
