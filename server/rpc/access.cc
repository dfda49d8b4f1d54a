#include "server/rpc/access.h"

#include <openssl/sha.h>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"

namespace tilegraph::rpc {
namespace {

constexpr size_t kShortestToken = 16;

std::string Digest(std::string_view token) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return digest;
}

// Removes the first word from `line`, with the space after it.
std::string_view TakeWord(std::string_view& line) {
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line = absl::StripLeadingAsciiWhitespace(line.substr(word.size()));
  return word;
}

Role Find(const absl::flat_hash_map<std::string, Role>& roles, std::string_view key) {
  const auto found = roles.find(key);
  return found == roles.end() ? Role::kNone : found->second;
}

absl::Status Insert(absl::flat_hash_map<std::string, Role>& roles, std::string_view key,
                    Role role) {
  if (roles.try_emplace(key, role).first->second == role) return absl::OkStatus();
  return Invalid("an earlier line gives this credential another role");
}

}  // namespace

absl::StatusOr<AccessList> AccessList::Parse(std::string_view text) {
  AccessList list;
  int number = 0;
  for (std::string_view line : absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.starts_with('#')) continue;
    TG_RETURN_IF_ERROR(Within(absl::StrCat("line ", number), list.Add(line)));
  }
  return list;
}

absl::Status AccessList::Add(std::string_view line) {
  const std::string role_name = absl::AsciiStrToLower(TakeWord(line));
  const std::string kind = absl::AsciiStrToLower(TakeWord(line));
  if ((role_name != "read" && role_name != "change") ||
      (kind != "token" && kind != "certificate") || line.empty()) {
    return Invalid("expected read or change, then token or certificate, then its value");
  }
  const Role role = role_name == "read" ? Role::kRead : Role::kChange;
  if (kind == "certificate") return Insert(certificate_names_, line, role);
  if (line.size() < kShortestToken || !std::ranges::all_of(line, absl::ascii_isgraph)) {
    return Invalid("a token is at least ", kShortestToken, " ASCII characters without spaces, ",
                   "and ends the line; `openssl rand -hex 32` makes one");
  }
  return Insert(token_digests_, Digest(line), role);
}

Role AccessList::RoleOfToken(std::string_view token) const {
  return Find(token_digests_, Digest(token));
}

Role AccessList::RoleOfCertificate(std::string_view name) const {
  return Find(certificate_names_, name);
}

}  // namespace tilegraph::rpc
