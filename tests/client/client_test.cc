#include "client/client.h"

#include <openssl/crypto.h>

#include <cstdlib>
#include <numeric>
#include <thread>

#include "absl/time/clock.h"
#include "client/cli/latencies.h"
#include "client/wire.h"
#include "tests/client/fake_server.h"
#include "tests/support/status.h"

namespace tilegraph::client {
namespace {

using absl::StatusCode;
using formats::Array;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr int kSeveralChunks = 5'000'003;

Array Counting(int size) {
  std::vector<int32_t> values(size);
  std::iota(values.begin(), values.end(), 0);
  return Array::Of(std::move(values));
}

bool Same(const Array& a, const Array& b) {
  return a.dtype == b.dtype && a.shape == b.shape && a.data.view() == b.data.view();
}

// Fails the first `times` calls of this name.
auto Failing(const std::string& name, int times, grpc::StatusCode code = grpc::UNAVAILABLE) {
  return [=](const std::string& call, const FakeServer::Context&) mutable {
    return call == name && times-- > 0 ? grpc::Status(code, "as told") : grpc::Status::OK;
  };
}

class ClientTest : public testing::Test {
 protected:
  FakeServer server_;
  const Client client_ = *Client::Create({.servers = server_.address()});
};

TEST(ClientDeathTest, KeepsOpenSslFromCleaningUpUnderTheThreadsOfGrpc) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // a new process, which has not used OpenSSL
  const auto call_and_exit = [] {
    const Client client = *Client::Create({.servers = FakeServer().address(), .tls = Tls()});
    client.GetStatus().IgnoreError();
    OPENSSL_atexit([] { std::_Exit(1); });
    std::exit(0);
  };
  EXPECT_EXIT(call_and_exit(), testing::ExitedWithCode(0), "");
}

TEST_F(ClientTest, SmallCallIsOneRoundTrip) {
  ASSERT_OK_AND_ASSIGN(const Result y, client_.Spmm("g", Counting(1000)));
  EXPECT_TRUE(Same(y.values, Counting(1000)));
  EXPECT_THAT(server_.record().calls, ElementsAre("Spmm"));
}

TEST_F(ClientTest, ArraysOfAnySizeComeBackAndLeaveNothing) {
  constexpr int kChunk = (2 << 20) / sizeof(int32_t);
  for (const int size : {0, 1, kChunk, kChunk + 1, 2 * kChunk, kSeveralChunks}) {
    const Array x = Counting(size);
    ASSERT_OK_AND_ASSIGN(const Result y, client_.Spmm("g", x));
    EXPECT_TRUE(Same(y.values, x)) << size;
    EXPECT_THAT(server_.record().tensors, IsEmpty());
  }
  EXPECT_GT(server_.record().writers.size(), 1);
}

TEST_F(ClientTest, SendsBytesThatItOnlyBorrows) {
  for (const int size : {1000, kSeveralChunks}) {
    const Array x = Counting(size);
    const Array borrowed{x.dtype, x.shape, formats::Bytes(nullptr, x.data.view())};
    ASSERT_OK_AND_ASSIGN(const Result y, client_.Spmm("g", borrowed));
    EXPECT_TRUE(Same(y.values, x)) << size;
  }
}

TEST_F(ClientTest, AFewMegabytesUseEveryConnection) {
  ASSERT_OK(client_.Upload(Counting(600'000)));
  EXPECT_EQ(server_.record().Count("WriteTensor"), Options().connections);
}

TEST_F(ClientTest, ProgressRisesToTheWholeSize) {
  std::vector<int64_t> done;
  ASSERT_OK_AND_ASSIGN(
      const Client client,
      Client::Create({.servers = server_.address(),
                      .on_progress = [&](const Progress& p) { done.push_back(p.done_bytes); }}));
  ASSERT_OK(client.Upload(Counting(kSeveralChunks)));
  ASSERT_EQ(done.size(), 10);
  EXPECT_TRUE(std::ranges::is_sorted(done));
  EXPECT_EQ(done.back(), kSeveralChunks * sizeof(int32_t));
}

TEST_F(ClientTest, RefusedCallDropsItsUploadAndIsNotRetried) {
  server_.Intercept(Failing("Spmm", 1, grpc::RESOURCE_EXHAUSTED));
  EXPECT_THAT(client_.Spmm("g", Counting(kSeveralChunks)),
              FailsWith(StatusCode::kResourceExhausted, "as told"));
  EXPECT_THAT(server_.record().tensors, IsEmpty());
}

TEST_F(ClientTest, TransfersWorkWhenOtherConnectionsLeadElsewhere) {
  server_.Intercept([first = std::string()](const std::string&, const auto& context) mutable {
    if (first.empty()) first = context.peer();
    return context.peer() == first ? grpc::Status::OK : grpc::Status(grpc::NOT_FOUND, "not here");
  });
  const Array x = Counting(kSeveralChunks);
  ASSERT_OK_AND_ASSIGN(const Result y, client_.Spmm("g", x));
  EXPECT_TRUE(Same(y.values, x));
}

TEST_F(ClientTest, RetriesOnlyWhatIsSafe) {
  server_.Intercept(Failing("Spmm", 2));
  EXPECT_OK(client_.Spmm("g", Counting(1)));

  server_.Intercept(Failing("DropGraph", 1));
  EXPECT_THAT(client_.DropGraph("g"), FailsWith(StatusCode::kUnavailable, "may or may not"));
  EXPECT_EQ(server_.record().Count("DropGraph"), 1);
}

TEST_F(ClientTest, RetriedUpdateKeepsItsIdAndTheNextGetsAnother) {
  server_.Intercept(Failing("UpdateGraph", 1));
  ASSERT_OK(client_.UpdateGraph("g", {}));
  ASSERT_OK(client_.UpdateGraph("g", {}));
  const std::vector<std::string> ids = server_.record().update_ids;
  ASSERT_EQ(ids.size(), 3);
  EXPECT_EQ(ids[0], ids[1]);
  EXPECT_NE(ids[1], ids[2]);
}

TEST_F(ClientTest, GivesUpOnAServerThatStaysAway) {
  ASSERT_OK_AND_ASSIGN(const Client client, Client::Create({.servers = server_.address(),
                                                            .retry_for = absl::Milliseconds(50)}));
  ASSERT_OK(client.Spmm("g", Counting(1)));
  server_.Stop();
  EXPECT_THAT(client.Spmm("g", Counting(1)), FailsWith(StatusCode::kUnavailable, ""));
  EXPECT_THAT(client_.GetStatus(),
              FailsWith(StatusCode::kUnavailable, "no server answers at " + server_.address()));
}

TEST_F(ClientTest, TimeoutEndsASlowCall) {
  server_.Intercept([](const std::string&, const FakeServer::Context& context) {
    while (!context.IsCancelled()) absl::SleepFor(absl::Milliseconds(10));
    return grpc::Status::CANCELLED;
  });
  ASSERT_OK_AND_ASSIGN(const Client client, Client::Create({.servers = server_.address(),
                                                            .timeout = absl::Milliseconds(500)}));
  EXPECT_THAT(client.Spmm("g", Counting(1)), FailsWith(StatusCode::kDeadlineExceeded, "500ms"));
}

TEST_F(ClientTest, TokenTravelsUnencryptedOnLoopbackOnly) {
  ASSERT_OK_AND_ASSIGN(const Client client,
                       Client::Create({.servers = server_.address(), .token = "secret"}));
  ASSERT_OK(client.Spmm("g", Counting(1)));
  EXPECT_EQ(server_.record().authorization, "Bearer secret");

  EXPECT_THAT(Client::Create({.servers = absl::StrCat("0.0.0.0:", server_.port()), .token = "t"}),
              FailsWith(StatusCode::kInvalidArgument, "unencrypted"));
  EXPECT_THAT(Client::Create({.servers = server_.address(), .token = "two\nlines"}),
              FailsWith(StatusCode::kInvalidArgument, "one line"));
}

TEST_F(ClientTest, RefusesMalformedAddresses) {
  for (const std::string& servers : std::vector<std::string>{
           "", "127.0.0.1", "127.0.0.1:", "127.0.0.1:70000", "http://" + server_.address()}) {
    EXPECT_THAT(Client::Create({.servers = servers}),
                FailsWith(StatusCode::kInvalidArgument, "HOST:PORT"));
  }
}

class ReplicasTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(SettlesOn({10, 10, 10})); }

  // Connections and health reports take a moment to arrive.
  bool SettlesOn(const std::array<int64_t, 3>& shares) {
    for (int round = 0; round < 500; ++round) {
      std::array<int64_t, 3> calls;
      for (int i = 0; i < 3; ++i) calls[i] = -servers_[i].record().Count("Spmm");
      for (int i = 0; i < 30; ++i) EXPECT_OK(client_.Spmm("g", Counting(1)));
      for (int i = 0; i < 3; ++i) calls[i] += servers_[i].record().Count("Spmm");
      if (calls == shares) return true;
      absl::SleepFor(absl::Milliseconds(10));
    }
    return false;
  }

  FakeServer servers_[3];
  const Client client_ =
      *Client::Create({.servers = servers_[0].address() + "," + servers_[1].address() + "," +
                                  servers_[2].address()});
};

TEST_F(ReplicasTest, OthersShareTheCallsOfOneThatDrains) {
  servers_[1].SetServing(false);
  EXPECT_TRUE(SettlesOn({15, 0, 15}));
  servers_[1].SetServing(true);
  EXPECT_TRUE(SettlesOn({10, 10, 10}));
}

TEST_F(ReplicasTest, NoCallFailsWhenOneStopsUnderLoad) {
  std::jthread callers[4];
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int i = 0; i < 200; ++i) EXPECT_OK(client_.Spmm("g", Counting(10)));
    });
  }
  servers_[0].Stop();
  for (std::jthread& caller : callers) caller.join();
  EXPECT_TRUE(SettlesOn({0, 15, 15}));
}

TEST_F(ReplicasTest, TransferThatLosesItsReplicaStartsOverOnAnother) {
  servers_[0].Intercept(Failing("WriteTensor", 1000));
  servers_[1].Intercept(Failing("ReadTensor", 1000));
  const Array x = Counting(kSeveralChunks);
  for (int i = 0; i < 2; ++i) {
    ASSERT_OK_AND_ASSIGN(const Result y, client_.Spmm("g", x));
    EXPECT_TRUE(Same(y.values, x));
  }
  EXPECT_GT(servers_[0].record().Count("WriteTensor"), 0);
  EXPECT_GT(servers_[1].record().Count("ReadTensor"), 0);
}

TEST_F(ReplicasTest, CallsFollowAKeptResultEvenToAReplicaThatDrains) {
  ASSERT_OK_AND_ASSIGN(const Result first,
                       client_.Spmm("g", Counting(7), {.delivery = {.keep = true}}));
  for (FakeServer& server : servers_) server.SetServing(server.record().tensors.empty());
  for (const Held& held : {*first.kept, Held{first.kept->name}}) {
    for (int i = 0; i < 6; ++i) {
      ASSERT_OK_AND_ASSIGN(const Result y, client_.Spmm("g", held));
      EXPECT_TRUE(Same(y.values, Counting(7)));
    }
  }
  ASSERT_OK(client_.Drop(*first.kept));
  EXPECT_THAT(client_.Download(*first.kept), FailsWith(StatusCode::kNotFound, "tensor"));
}

TEST(WireTest, TextIsLengthPrefixed) {
  const formats::NodeIds ids = std::vector<std::string>{"ab", "", "é"};
  WireTensor tensor = ToWire(ids);
  EXPECT_EQ(tensor.data.view(), std::string_view("\2\0\0\0ab\0\0\0\0\2\0\0\0é", 16));
  EXPECT_EQ(*ToIds(tensor), ids);
  tensor.data = tensor.data.Slice(0, 15);
  EXPECT_THAT(ToIds(tensor), FailsWith(StatusCode::kInvalidArgument, "text 2 of 3 runs past"));
}

TEST(LatenciesTest, QuantilesAreAtMostOnePercentHigh) {
  cli::Latencies latencies;
  EXPECT_EQ(latencies.Quantile(0.5), 0);
  for (int i = 1; i <= 1000; ++i) latencies.Add(i);
  for (const double share : {0.001, 0.5, 0.99, 1.0}) {
    EXPECT_GE(latencies.Quantile(share), 1000 * share);
    EXPECT_LE(latencies.Quantile(share), 1010 * share);
  }
}

}  // namespace
}  // namespace tilegraph::client
