#include "server/base/address.h"

#include <arpa/inet.h>

#include "absl/strings/numbers.h"
#include "common/status.h"
#include "server/base/limits.h"

namespace tilegraph::base {
namespace {

bool IsIpAddress(const std::string& host) {
  in6_addr parsed;
  if (host.starts_with('[') && host.ends_with(']')) {
    return inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &parsed) == 1;
  }
  return inet_pton(AF_INET, host.c_str(), &parsed) == 1;
}

}  // namespace

absl::StatusOr<Address> Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  Address address{.host = std::string(text.substr(0, colon))};
  if (address.host == "localhost") address.host = "127.0.0.1";
  if (colon == std::string_view::npos || !IsIpAddress(address.host) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > UINT16_MAX) {
    return Invalid(Quoted(text), " is not an IP address and a port, such as 127.0.0.1:8001, ",
                   "0.0.0.0:8001 or [::1]:8001");
  }
  return address;
}

bool Address::IsLoopback() const { return host.starts_with("127.") || host == "[::1]"; }

std::string Address::ToString() const { return absl::StrCat(host, ":", port); }

}  // namespace tilegraph::base
