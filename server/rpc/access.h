#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"

namespace tilegraph::rpc {

// What a caller may do. Each role includes those before it.
enum class Role { kNone, kRead, kChange };

// Who has which role: an access file, parsed. It has one credential a line:
//
//   # comment
//   read    token        SECRET
//   change  certificate  NAME
class AccessList {
 public:
  // An error gives the line's number and never its text, which may be a secret.
  static absl::StatusOr<AccessList> Parse(std::string_view text);

  Role RoleOfToken(std::string_view token) const;

  // `name` is the common name, or an alternative name, of a verified certificate.
  Role RoleOfCertificate(std::string_view name) const;

  bool has_certificates() const { return !certificate_names_.empty(); }

  bool operator==(const AccessList&) const = default;

 private:
  absl::Status Add(std::string_view line);

  // Digests, so that the time which a lookup takes says nothing of a token.
  absl::flat_hash_map<std::string, Role> token_digests_;
  absl::flat_hash_map<std::string, Role> certificate_names_;
};

}  // namespace tilegraph::rpc
