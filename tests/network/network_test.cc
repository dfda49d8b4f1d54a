#include <arpa/inet.h>

#include <future>
#include <random>
#include <string>

#include "network/listening_socket.h"
#include "tests/support/status.h"

namespace tilegraph::network {
namespace {

using grpc_event_engine::experimental::MemoryAllocator;
using grpc_event_engine::experimental::MemoryAllocatorFactory;
using grpc_event_engine::experimental::Slice;
using grpc_event_engine::experimental::SliceBuffer;
using Endpoint = std::unique_ptr<EventEngine::Endpoint>;
using enum absl::StatusCode;

struct NoAllocators final : MemoryAllocatorFactory {
  MemoryAllocator CreateMemoryAllocator(std::string_view /*name*/) override { return {}; }
};

const Pollers& SharedPollers() {
  static const auto* const pollers = new Pollers(2);
  return *pollers;
}

EventEngine& Timers() {
  static const auto* const engine =
      new std::shared_ptr(grpc_event_engine::experimental::CreateEventEngine());
  return **engine;
}

EventEngine::ResolvedAddress Loopback(int port) {
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  return {reinterpret_cast<const sockaddr*>(&address), sizeof address};
}

// A callback that sets `future`.
template <typename T>
auto Setting(std::future<T>& future) {
  std::promise<T> promise;
  future = promise.get_future();
  return [promise = std::move(promise)](T value, auto&&...) mutable {
    promise.set_value(std::move(value));
  };
}

absl::StatusOr<Endpoint> Connect(int port) {
  std::future<absl::StatusOr<Endpoint>> connected;
  Dial(Timers(), SharedPollers(), Loopback(port), std::chrono::seconds(30), Setting(connected));
  return connected.get();
}

std::future<absl::Status> Read(const Endpoint& endpoint, SliceBuffer& buffer) {
  std::future<absl::Status> done;
  EXPECT_FALSE(endpoint->Read(Setting(done), &buffer, {}));
  return done;
}

// Of more than the kernel's buffers hold, so it has to wait.
std::future<absl::Status> Write(const Endpoint& endpoint, SliceBuffer& buffer) {
  std::future<absl::Status> done;
  EXPECT_FALSE(endpoint->Write(Setting(done), &buffer, {}));
  return done;
}

// Appends some 32 MB in slices of many sizes, and returns them.
std::string Fill(SliceBuffer& buffer) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat
  std::string all;
  for (int i = 0; i < 1000; ++i) {
    const std::string piece(random() % 65'536, static_cast<char>(i));
    buffer.Append(Slice::FromCopiedString(piece));
    all += piece;
  }
  return all;
}

std::string ReadAtLeast(const Endpoint& endpoint, size_t bytes) {
  std::string all;
  for (SliceBuffer buffer; all.size() < bytes && Read(endpoint, buffer).get().ok();) {
    for (size_t i = 0; i < buffer.Count(); ++i) all += buffer[i].as_string_view();
  }
  return all;
}

class NetworkTest : public testing::Test {
 protected:
  void SetUp() override {
    std::future<Endpoint> accepted;
    listener_ = MakeListeningSocket(Timers(), SharedPollers(), Setting(accepted), Setting(closed_),
                                    std::make_unique<NoAllocators>());
    ASSERT_OK_AND_ASSIGN(port_, listener_->Bind(Loopback(0)));
    ASSERT_OK(listener_->Start());
    ASSERT_OK_AND_ASSIGN(client_, Connect(port_));
    server_ = accepted.get();
  }

  std::unique_ptr<EventEngine::Listener> listener_;
  std::future<absl::Status> closed_;
  int port_ = 0;
  Endpoint client_, server_;
};

TEST_F(NetworkTest, LargeWritesCrossUnchanged) {
  SliceBuffer up, down;
  const std::string sent = Fill(up);
  Fill(down);
  std::future<absl::Status> uploaded = Write(client_, up), downloaded = Write(server_, down);
  EXPECT_TRUE(ReadAtLeast(server_, sent.size()) == sent);
  EXPECT_TRUE(ReadAtLeast(client_, sent.size()) == sent);
  EXPECT_OK(uploaded.get());
  EXPECT_OK(downloaded.get());
}

TEST_F(NetworkTest, WhatWasWrittenBeforeACloseArrives) {
  SliceBuffer buffer;
  buffer.Append(Slice::FromCopiedString("last words"));
  EXPECT_TRUE(server_->Write([](const absl::Status&) { ADD_FAILURE(); }, &buffer, {}));
  server_.reset();
  EXPECT_EQ(ReadAtLeast(client_, 1), "last words");
  EXPECT_THAT(Read(client_, buffer).get(), FailsWith(kUnavailable, "closed"));
}

TEST_F(NetworkTest, DestroyingAConnectionEndsItsWaits) {
  SliceBuffer in, out;
  Fill(out);
  std::future<absl::Status> read = Read(server_, in), written = Write(server_, out);
  server_.reset();
  EXPECT_THAT(read.get(), FailsWith(kUnavailable, "closed"));
  EXPECT_THAT(written.get(), FailsWith(kUnavailable, "sendmsg"));
}

TEST_F(NetworkTest, APeerThatLeavesFailsAWrite) {
  SliceBuffer out;
  Fill(out);
  std::future<absl::Status> written = Write(server_, out);
  client_.reset();
  EXPECT_THAT(written.get(), FailsWith(kUnavailable, "sendmsg"));
}

TEST_F(NetworkTest, ADestroyedListenerSaysSoAndRefusesConnections) {
  listener_.reset();
  EXPECT_OK(closed_.get());
  EXPECT_THAT(Connect(port_), FailsWith(kUnavailable, "refused"));
}

}  // namespace
}  // namespace tilegraph::network
