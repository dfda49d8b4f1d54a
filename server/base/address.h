#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tilegraph::base {

// Where to listen.
struct Address {
  std::string host;  // an IPv4 address, or an IPv6 one in brackets
  int port = 0;      // 0 asks for a free one

  // Reads HOST:PORT. The only name that HOST may be is "localhost": any other could stand for
  // several addresses, and a server that gets just some of them would share its port unnoticed.
  static absl::StatusOr<Address> Parse(std::string_view text);

  bool IsLoopback() const;
  std::string ToString() const;
};

}  // namespace tilegraph::base
