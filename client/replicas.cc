#include "client/replicas.h"

#include <netdb.h>

#include <algorithm>
#include <random>
#include <set>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"

namespace tilegraph::client {
namespace {

constexpr absl::Duration kLookUpInterval = absl::Seconds(2);
// Only one connection can be awaited, so the others are looked at this often.
constexpr absl::Duration kConnectPoll = absl::Milliseconds(20);

bool IsLoopback(std::string_view address) {
  return address.starts_with("127.") || address.starts_with("[::1]:");
}

}  // namespace

Replicas::Replicas(Options options) : options_(std::move(options)), turn_(std::random_device()()) {}

absl::StatusOr<std::shared_ptr<Replicas>> Replicas::Create(Options options) {
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return Invalid("a token is one line of printable ASCII, without spaces");
  }
  if (options.connections < 1) return Invalid("connections is ", options.connections, ", under 1");
  std::shared_ptr<Replicas> replicas(new Replicas(std::move(options)));

  for (std::string_view server : absl::StrSplit(replicas->options_.servers, ',')) {
    server = absl::StripPrefix(absl::StripAsciiWhitespace(server), "dns:///");
    const size_t colon = server.rfind(':');
    const std::string_view name = server.substr(0, colon);
    int port = 0;
    if (colon == server.npos || name.empty() || name.find('/') != name.npos ||
        !absl::SimpleAtoi(server.substr(colon + 1), &port) || port < 1 || port > 65535) {
      return Invalid("the server \"", server, "\" is not HOST:PORT, such as 127.0.0.1:8001");
    }
    replicas->hosts_.push_back(
        {.authority = std::string(server),
         .name = std::string(absl::StripSuffix(absl::StripPrefix(name, "["), "]")),
         .port = absl::StrCat(port)});
  }

  if (absl::Status status = replicas->LookUpHosts(); absl::IsInvalidArgument(status)) return status;
  replicas->refresher_ = std::thread([self = replicas.get()] {
    while (!self->closing_.WaitForNotificationWithTimeout(kLookUpInterval)) {
      self->LookUpHosts().IgnoreError();
    }
  });
  return replicas;
}

Replicas::~Replicas() {
  closing_.Notify();
  if (refresher_.joinable()) refresher_.join();
}

absl::Status Replicas::LookUp(Host& host) const {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.name.c_str(), host.port.c_str(), &hints, &found)) {
    return absl::UnavailableError(absl::StrCat(host.name, ": ", gai_strerror(error)));
  }
  const absl::Cleanup free_found = [found] { freeaddrinfo(found); };

  std::set<std::string> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    char ip[NI_MAXHOST];
    if (getnameinfo(entry->ai_addr, entry->ai_addrlen, ip, sizeof ip, nullptr, 0, NI_NUMERICHOST)) {
      continue;
    }
    addresses.insert(entry->ai_family == AF_INET6 ? absl::StrCat("[", ip, "]:", host.port)
                                                  : absl::StrCat(ip, ":", host.port));
  }

  List replicas;
  for (const std::string& address : addresses) {
    if (!options_.token.empty() && !options_.tls && !IsLoopback(address)) {
      return Invalid("the token would travel to ", host.authority, " unencrypted: turn on TLS");
    }
    const auto known = std::ranges::find(host.replicas, address, &Replica::address);
    replicas.push_back(known != host.replicas.end()
                           ? *known
                           : std::make_shared<Replica>(address, host.authority, options_));
  }
  host.replicas = std::move(replicas);
  return absl::OkStatus();
}

absl::Status Replicas::LookUpHosts() {
  absl::Status status;
  auto all = std::make_shared<List>();
  for (Host& host : hosts_) {
    status.Update(LookUp(host));
    all->insert(all->end(), host.replicas.begin(), host.replicas.end());
  }
  absl::MutexLock lock(mutex_);
  all_ = std::move(all);
  return look_up_ = status;
}

std::shared_ptr<const Replicas::List> Replicas::all() const {
  absl::MutexLock lock(mutex_);
  return all_;
}

absl::StatusOr<std::shared_ptr<Replica>> Replicas::Pick(absl::Time deadline) {
  deadline = std::min(deadline, absl::Now() + options_.connect_timeout);
  const size_t turn = turn_++;
  while (true) {
    const std::shared_ptr<const List> replicas = all();
    std::shared_ptr<Replica> connected, connecting;
    for (size_t skipped = 0; skipped < replicas->size(); ++skipped) {
      const std::shared_ptr<Replica>& replica = (*replicas)[(turn + skipped) % replicas->size()];
      const Replica::State state = replica->state();
      if (state == Replica::State::kConnecting && !connecting) connecting = replica;
      if (state != Replica::State::kConnected) continue;
      ever_connected_ = true;
      if (replicas->size() == 1 || replica->Serving()) {
        turn_ += skipped;  // or the one after a lost replica would get its share too
        return replica;
      }
      if (!connected) connected = replica;
    }
    if (connected) return connected;
    if (!connecting || absl::Now() >= deadline) return NoneAnswers(*replicas);
    connecting->AwaitConnection(std::min(deadline, absl::Now() + kConnectPoll));
  }
}

absl::Status Replicas::NoneAnswers(const List& replicas) const {
  std::set<std::string> causes;
  for (const std::shared_ptr<Replica>& replica : replicas) causes.insert(replica->WhyUnreachable());
  if (absl::MutexLock lock(mutex_); !look_up_.ok()) causes.emplace(look_up_.message());
  return absl::UnavailableError(absl::StrCat("no server answers at ", options_.servers, " (",
                                             absl::StrJoin(causes, "; "), ")"));
}

}  // namespace tilegraph::client
