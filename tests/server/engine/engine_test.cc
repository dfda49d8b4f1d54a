// What depends on the order of events inside the engine. tests/end_to_end checks the answers.

#include "server/engine/engine.h"

#include <ATen/ops/rand.h>

#include <future>

#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "formats/arrays/safetensors.h"
#include "server/engine/infer.h"
#include "server/engine/operands.h"
#include "server/engine/spmm.h"
#include "server/store/store.h"
#include "tests/server/support/on_every_device.h"
#include "tests/support/status.h"

namespace tilegraph::engine {
namespace {

using enum absl::StatusCode;

constexpr int64_t kWidth = 8;

struct Answer {
  absl::Status status;
  Trace trace;
  at::Tensor rows;  // in host memory
};

class EngineTest : public DeviceTest {
 protected:
  void Open(EngineOptions options = {}) {
    if (options.devices == "auto") options.devices = GetParam();
    engine_ = Engine::Open(std::move(options), metrics_).value();
    ASSERT_OK(engine_->Restore());
    const auto weights = formats::SerializeSafetensors(
        {{"w", formats::Array::Of(std::vector<float>(kWidth * kWidth, 0.5), {kWidth, kWidth})}});
    const std::string description = R"({"format": "tilegraph-model", "version": 1, "name": "Gcn",
        "layers": [], "input_width": 8, "steps": [{"op": "features"},
        {"op": "propagate", "inputs": [0], "normalization": "gcn"},
        {"op": "linear", "inputs": [1], "weight": "w"}]})";
    ASSERT_OK(engine_->store().LoadModel(
        "gcn", {formats::Bytes::Of(description), formats::Bytes::Of(weights.value())}));
  }

  // Each node hears from three others.
  store::GraphHandle Load(std::string_view name, int64_t nodes, std::string device = "") {
    std::vector<int64_t> targets, sources;
    for (int64_t i = 0; i < 3 * nodes; ++i) {
      targets.push_back(i / 3);
      sources.push_back(i * 7919 % nodes);
    }
    return engine_->store()
        .LoadGraph(name, {.rows = nodes,
                          .cols = nodes,
                          .row_indices = DenseOf(targets).tensor,
                          .columns = DenseOf(sources).tensor,
                          .orientation = store::Rows::kTargets,
                          .features = at::rand({nodes, kWidth}),
                          .device = std::move(device)})
        .value();
  }

  std::future<Answer> Start(
      absl::FunctionRef<absl::Status(const CallPtr&, Reply<Dense>)> operation) {
    std::promise<Answer> promise;
    std::future<Answer> answer = promise.get_future();
    auto rows = std::make_shared<at::Tensor>();
    const CallPtr call =
        engine_->NewCall({.finish = [rows, promise = std::move(promise)](
                                        const absl::Status& status, const Trace& trace) mutable {
          promise.set_value({status, trace, *rows});
        }});
    call->Try([&] {
      return operation(call, [this, rows, call = call.get()](const Dense& result) {
        *rows = OnHost(*engine_, *call, result).value().tensor;
        return absl::OkStatus();
      });
    });
    return answer;
  }

  // Without nodes, of the whole graph.
  std::future<Answer> Query(std::string graph, std::vector<int64_t> nodes,
                            ForwardRequest request = {}) {
    request.model = "gcn";
    request.graph = std::move(graph);
    return Start([&](const CallPtr& call, Reply<Dense> reply) {
      return Infer(*engine_, call, request,
                   nodes.empty() ? std::nullopt : std::optional(NodeList{nodes}),
                   [reply = std::move(reply)](const InferResult& result) mutable {
                     return reply(result.output);
                   });
    });
  }

  std::future<Answer> Multiply(std::string graph, const at::Tensor& x) {
    return Start([&](const CallPtr& call, Reply<Dense> reply) {
      return Spmm(
          *engine_, call, {graph, {x}},
          [reply = std::move(reply)](const SpmmResult& result) mutable { return reply(result.y); });
    });
  }

  // Every worker of the lane is busy until the result is destroyed.
  std::shared_ptr<void> Hold(Lane& lane) {
    auto released = std::make_shared<absl::Notification>();
    for (int worker = 0; worker < 8; ++worker) {
      Start([&](const CallPtr& call, const Reply<Dense>&) {
        return lane.Submit(call, [released] {
          released->WaitForNotification();
          return absl::OkStatus();
        });
      });
    }
    return {nullptr, [released](void*) { released->Notify(); }};
  }

  backend::Device& first_device() { return *engine_->devices()[0]; }
  Lane& quick_lane() { return engine_->LaneFor(first_device(), absl::ZeroDuration()); }
  Lane& slow_lane() { return engine_->LaneFor(first_device(), absl::Hours(1)); }

  static bool Eventually(absl::FunctionRef<bool()> holds) {
    for (int i = 0; i < 5000; ++i) {
      if (holds()) return true;
      absl::SleepFor(absl::Milliseconds(1));
    }
    return false;
  }

  metrics::Metrics metrics_;
  std::unique_ptr<Engine> engine_;
};

TEST_P(EngineTest, WaitingNodeQueriesRunTogetherAndGetTheirOwnRows) {
  Open({.cache_outputs = false});
  Load("g", 500);
  const at::Tensor whole = Query("g", {}).get().rows;
  for (const Route route : {Route::kNeighborhood, Route::kWholeGraph}) {
    auto hold = Hold(quick_lane());
    std::vector<std::future<Answer>> answers(10);
    for (int64_t i = 0; i < 10; ++i) answers[i] = Query("g", {i * 40, 7}, {.route = route});
    hold.reset();
    for (int64_t i = 0; i < 10; ++i) {
      const Answer answer = answers[i].get();
      ASSERT_OK(answer.status);
      EXPECT_EQ(answer.trace.batch_size, 10);
      EXPECT_FALSE(answer.trace.kernels.empty());
      EXPECT_TRUE(answer.rows[0].allclose(whole[i * 40]) && answer.rows[1].allclose(whole[7]));
    }
  }
}

TEST_P(EngineTest, BatchedProductsHaveTheBitsOfLoneOnes) {
  Open();
  Load("g", 500);
  const std::vector<at::Tensor> xs = {at::rand({500, 3}), at::rand({500}), at::rand({500, 64})};
  auto hold = Hold(quick_lane());
  std::vector<std::future<Answer>> answers(xs.size());
  for (size_t i = 0; i < xs.size(); ++i) answers[i] = Multiply("g", xs[i]);
  hold.reset();
  for (size_t i = 0; i < xs.size(); ++i) {
    const Answer batched = answers[i].get();
    ASSERT_OK(batched.status);
    EXPECT_EQ(batched.trace.batch_size, 3);
    EXPECT_TRUE(batched.rows.equal(Multiply("g", xs[i]).get().rows));
  }
}

TEST_P(EngineTest, LongWorkDoesNotHoldUpSmallQueries) {
  Open();
  Load("g", 100'000);
  const std::array holds = {Hold(slow_lane()), Hold(engine_->load_lane()),
                            Hold(engine_->host_lane()), Hold(engine_->update_lane()),
                            Hold(engine_->background_lane())};
  const Answer answer = Query("g", {5}).get();
  EXPECT_OK(answer.status);
  EXPECT_FALSE(answer.trace.cached);
}

TEST_P(EngineTest, RepeatedQueriesFillTheCacheAndThenNeedNoWorker) {
  Open();
  Load("g", 100'000);
  const Answer computed = Query("g", {5}).get();
  EXPECT_FALSE(computed.trace.cached);
  ASSERT_TRUE(Eventually([&] {
    const Trace trace = Query("g", {5}).get().trace;
    return trace.cached && trace.stages.compute == absl::ZeroDuration();
  }));
  const std::array holds = {Hold(quick_lane()), Hold(slow_lane())};
  std::future<Answer> cached = Query("g", {5});
  ASSERT_EQ(cached.wait_for(std::chrono::seconds(0)), std::future_status::ready);
  EXPECT_TRUE(cached.get().rows.allclose(computed.rows));
}

TEST_P(EngineTest, AQueuedRequestKeepsItsVersionThroughADrop) {
  Open();
  Load("g", 500);
  const at::Tensor expected = Query("g", {5}, {.bypass_cache = true}).get().rows;
  auto hold = Hold(quick_lane());
  std::future<Answer> queued = Query("g", {5});
  ASSERT_OK(engine_->store().DropGraph("g"));
  ASSERT_OK(engine_->store().DropModel("gcn"));
  hold.reset();
  EXPECT_TRUE(queued.get().rows.allclose(expected));
  EXPECT_TRUE(Eventually([&] { return first_device().memory().used() == 0; }));
  EXPECT_TRUE(Eventually([&] { return engine_->host_memory().used() == 0; }));
}

TEST_P(EngineTest, CachedOutputsGiveWayToOtherUsesOfMemory) {
  Open();
  Load("old", 500);
  Load("new", 500);
  ASSERT_OK(Query("old", {}).get().status);
  ASSERT_OK(Query("new", {}).get().status);
  base::MemoryBudget& memory = first_device().memory();
  EXPECT_OK(memory.Reserve(memory.available() + 1, "a load"));
  EXPECT_TRUE(Query("new", {}).get().trace.cached);
  EXPECT_FALSE(Query("old", {}).get().trace.cached);
}

TEST_P(EngineTest, WithoutRoomForTheWholeGraphOnlyItsForwardFails) {
  Open();
  Load("g", 20'000);
  base::MemoryBudget& memory = first_device().memory();
  ASSERT_OK_AND_ASSIGN(auto taken, memory.Reserve(memory.available() - base::kMiB, "a load"));
  EXPECT_THAT(Query("g", {}).get().status, FailsWith(kResourceExhausted, "is free"));
  EXPECT_OK(Query("g", {5}).get().status);
  taken = {};
  EXPECT_OK(Query("g", {}).get().status);
}

TEST_P(EngineTest, EachDeviceServesItsOwnGraphs) {
  Open({.devices = GetParam() == "cpu" ? "cpu:0,1" : "cuda:0,0"});
  const std::string second = engine_->devices()[1]->name();
  Load("placed", 500, first_device().name());
  EXPECT_EQ(Load("free", 500)->device().name(), second);
  const std::array holds = {Hold(quick_lane()), Hold(slow_lane())};  // of the first
  const Answer answer = Query("free", {5}).get();
  EXPECT_OK(answer.status);
  EXPECT_EQ(answer.trace.device, second);
}

ON_EVERY_DEVICE(EngineTest);

}  // namespace
}  // namespace tilegraph::engine
