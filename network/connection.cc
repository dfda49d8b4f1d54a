#include "network/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <optional>
#include <utility>

namespace tilegraph::network {
namespace {

using grpc_event_engine::experimental::Slice;
using grpc_event_engine::experimental::SliceBuffer;
using Callback = absl::AnyInvocable<void(absl::Status)>;

constexpr int kSliceBytes = 64 << 10;  // small enough for malloc to recycle
constexpr int kSlicesPerRead = 16;
constexpr size_t kSlicesPerWrite = 256;
constexpr int kUnacknowledgedMilliseconds = 20'000;  // after which the peer has vanished

// Empty if the socket was not ready.
using Outcome = std::optional<absl::Status>;

Outcome Failure(const char* call) {
  if (errno == EAGAIN) return std::nullopt;
  return absl::UnavailableError(absl::ErrnoToStatus(errno, call).message());
}

// Reads what has arrived into slices of just that size, since a request keeps its slices alive.
Outcome Receive(const Socket& socket, SliceBuffer& buffer) {
  int arrived = 0;
  ioctl(socket.descriptor(), FIONREAD, &arrived);
  // With nothing there, only a read tells whether the stream has ended.
  const int wanted = std::clamp(arrived, 1, kSlicesPerRead * kSliceBytes);
  std::array<iovec, kSlicesPerRead> pieces;
  buffer.Clear();
  for (int offset = 0; offset < wanted; offset += kSliceBytes) {
    const size_t size = std::min(kSliceBytes, wanted - offset);
    const size_t index = buffer.AppendIndexed(Slice(grpc_slice_malloc_large(size)));
    pieces[index] = {const_cast<uint8_t*>(buffer[index].data()), size};
  }
  const ssize_t received = readv(socket.descriptor(), pieces.data(), buffer.Count());
  Outcome outcome = absl::OkStatus();
  if (received < 0) outcome = Failure("readv");
  if (received == 0) outcome = absl::UnavailableError("the connection was closed");
  buffer.RemoveLastNBytes(wanted - std::max<ssize_t>(received, 0));
  return outcome;
}

// Removes from `data` what it sends.
Outcome Send(const Socket& socket, SliceBuffer& data) {
  while (data.Length() > 0) {
    std::array<iovec, kSlicesPerWrite> pieces;
    const msghdr message{.msg_iov = pieces.data(),
                         .msg_iovlen = std::min(data.Count(), pieces.size())};
    for (size_t i = 0; i < message.msg_iovlen; ++i) {
      pieces[i] = {const_cast<uint8_t*>(data[i].data()), data[i].size()};
    }
    const ssize_t sent = sendmsg(socket.descriptor(), &message, MSG_NOSIGNAL);
    if (sent < 0) return Failure("sendmsg");
    SliceBuffer done;
    data.MoveFirstNBytesIntoSliceBuffer(sent, done);
  }
  return absl::OkStatus();
}

// Makes the attempt whenever the socket is ready, until it has an outcome.
template <auto kAttempt>
void WhenReady(const Poller& poller, const std::shared_ptr<Socket>& socket, SliceBuffer& buffer,
               Callback done) {
  poller.Await(*socket, [&poller, socket, &buffer, done = std::move(done)]() mutable {
    if (const Outcome outcome = kAttempt(*socket, buffer)) return done(*outcome);
    WhenReady<kAttempt>(poller, socket, buffer, std::move(done));
  });
}

class Connection final : public EventEngine::Endpoint {
 public:
  Connection(const Pollers& pollers, std::shared_ptr<Socket> socket)
      : pollers_(pollers),
        socket_(std::move(socket)),
        peer_(AddressOf(*socket_, getpeername)),
        local_(AddressOf(*socket_, getsockname)) {
    socket_->SetOption(IPPROTO_TCP, TCP_NODELAY, 1);
    socket_->SetOption(IPPROTO_TCP, TCP_USER_TIMEOUT, kUnacknowledgedMilliseconds);
  }
  ~Connection() override { socket_->ShutDown(); }

  // Never reads at once: if more has arrived, another thread takes it while this one answers.
  bool Read(Callback on_read, SliceBuffer* buffer, ReadArgs /*args*/) override {
    WhenReady<Receive>(pollers_.readable, socket_, *buffer, std::move(on_read));
    return false;
  }

  bool Write(Callback on_written, SliceBuffer* data, WriteArgs /*args*/) override {
    if (Send(*socket_, *data) == absl::OkStatus()) return true;
    // A failure recurs, and reaches the callback that way.
    WhenReady<Send>(pollers_.writable, socket_, *data, std::move(on_written));
    return false;
  }

  const EventEngine::ResolvedAddress& GetPeerAddress() const override { return peer_; }
  const EventEngine::ResolvedAddress& GetLocalAddress() const override { return local_; }
  std::shared_ptr<TelemetryInfo> GetTelemetryInfo() const override { return nullptr; }

 private:
  const Pollers& pollers_;
  const std::shared_ptr<Socket> socket_;
  const EventEngine::ResolvedAddress peer_, local_;
};

}  // namespace

EventEngine::ResolvedAddress AddressOf(const Socket& socket, decltype(getsockname) query) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  query(socket.descriptor(), address, &size);
  return {address, size};
}

std::unique_ptr<EventEngine::Endpoint> MakeConnection(const Pollers& pollers,
                                                      std::shared_ptr<Socket> socket) {
  return std::make_unique<Connection>(pollers, std::move(socket));
}

void Dial(EventEngine& timers, const Pollers& pollers, const EventEngine::ResolvedAddress& address,
          EventEngine::Duration timeout, EventEngine::OnConnectCallback on_connect) {
  const std::shared_ptr<Socket> socket = Socket::Open(address.address()->sa_family);
  if (connect(socket->descriptor(), address.address(), address.size()) != 0 &&
      errno != EINPROGRESS) {
    return timers.Run([failure = absl::ErrnoToStatus(errno, "connect"),
                       on_connect = std::move(on_connect)]() mutable { on_connect(failure); });
  }
  const EventEngine::TaskHandle timer = timers.RunAfter(timeout, [socket] { socket->ShutDown(); });
  pollers.writable.Await(
      *socket, [&timers, &pollers, socket, timer, on_connect = std::move(on_connect)]() mutable {
        const int error = timers.Cancel(timer) ? socket->TakeError() : ETIMEDOUT;
        if (error != 0) return on_connect(absl::ErrnoToStatus(error, "connect"));
        on_connect(MakeConnection(pollers, socket));
      });
}

}  // namespace tilegraph::network
