#include <atomic>
#include <chrono>
#include <csignal>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "absl/strings/str_format.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "client/cli/commands.h"
#include "client/cli/latencies.h"
#include "client/cli/messages.h"
#include "client/cli/text.h"
#include "client/cli/workload.h"
#include "client/client.h"
#include "common/status.h"
#include "network/event_engine.h"

namespace tilegraph::cli {
namespace {

using client::Client;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr absl::Duration kCallTimeout = absl::Seconds(30);  // unless --timeout gives one
constexpr absl::Duration kProgressEvery = absl::Milliseconds(250);
constexpr double kGraceSeconds = 0.1;  // for sending the calls that were due just before the end
constexpr std::pair<const char*, double> kQuantiles[] = {
    {"p50_ms", 0.5}, {"p90_ms", 0.9}, {"p99_ms", 0.99}, {"p999_ms", 0.999}, {"max_ms", 1}};

std::atomic<bool> interrupted = false;

// What the calls came to. Thread-safe.
class Tally {
 public:
  void Add(bool update, const absl::Status& status, Seconds latency) {
    const double milliseconds = latency.count() * 1000;
    ++requests_;
    if (status.ok()) return (update ? updates_ : queries_).Add(milliseconds);
    if (absl::IsResourceExhausted(status)) refusals_.Add(milliseconds);
    absl::MutexLock lock(mutex_);
    Errors& errors = errors_[status.code()];
    if (errors.count++ == 0) errors.example = status.message();
  }

  int64_t requests() const { return requests_; }
  int64_t succeeded() const { return queries_.count() + updates_.count(); }

  std::string ProgressLine(double seconds) const {
    const int64_t good = succeeded();
    return absl::StrFormat("%.0f s: %.0f calls/s, p50 %.2f ms, p99 %.2f ms, %d failed", seconds,
                           good / seconds, queries_.Quantile(0.5), queries_.Quantile(0.99),
                           requests() - good);
  }

  Json Report(double seconds, int64_t unsent) const {
    const auto summary = [&](const Latencies& latencies) {
      Json json = {{"count", latencies.count()}, {"per_second", latencies.count() / seconds}};
      for (const auto& [name, share] : kQuantiles) json[name] = latencies.Quantile(share);
      return json;
    };
    Json report = {{"seconds", seconds},
                   {"requests", requests()},
                   {"failed", requests() - succeeded()},
                   {"unsent", unsent},
                   {"queries", summary(queries_)},
                   {"updates", summary(updates_)},
                   {"refusals", summary(refusals_)},
                   {"errors", Json::object()}};
    absl::MutexLock lock(mutex_);
    for (const auto& [code, errors] : errors_) {
      report["errors"][absl::StatusCodeToString(code)] = {{"count", errors.count},
                                                          {"example", errors.example}};
    }
    return report;
  }

 private:
  struct Errors {
    int64_t count = 0;
    std::string example;
  };

  std::atomic<int64_t> requests_ = 0;
  Latencies queries_, updates_, refusals_;
  mutable absl::Mutex mutex_;
  std::map<absl::StatusCode, Errors> errors_ ABSL_GUARDED_BY(mutex_);
};

// Runs the clients for `seconds`, or until they have made `requests` calls, and reports on them.
Json Drive(const LoadTestArguments& test, const Workload& workload,
           const std::vector<Client>& connections, double seconds, int64_t requests, int phase) {
  Tally tally;
  std::atomic<int64_t> next = 0;
  const Clock::time_point start = Clock::now();
  const auto elapsed = [&] { return Seconds(Clock::now() - start); };

  const auto run_client = [&](int index) {
    const Client& client = connections[index % connections.size()];
    std::seed_seq seed{test.seed, uint64_t{1} * phase, uint64_t{1} * index};
    Random random(seed);
    std::bernoulli_distribution is_update(test.update_share);
    for (int64_t call; (call = next++) < requests;) {
      // In an open loop a call is timed from when it was due, so a stall counts against every call
      // that it held up.
      const Seconds due = test.rate ? Seconds(call / *test.rate) : elapsed();
      while (!interrupted && due.count() < seconds && elapsed() < due) {
        std::this_thread::sleep_for(std::min(due - elapsed(), Seconds(0.1)));
      }
      if (interrupted || due.count() >= seconds || elapsed().count() >= seconds + kGraceSeconds) {
        return;
      }
      const bool update = is_update(random);
      const absl::Status status =
          update ? workload.Update(client, random) : workload.Query(client, random);
      tally.Add(update, status, elapsed() - due);
    }
  };

  absl::Notification done;
  const std::jthread progress([&] {
    while (!done.WaitForNotificationWithTimeout(kProgressEvery)) {
      ShowActivity(tally.ProgressLine(elapsed().count()));
    }
  });
  std::vector<std::jthread> clients;
  for (int i = 0; i < test.clients.value_or(test.rate ? 256 : 16); ++i) {
    clients.emplace_back(run_client, i);
  }
  clients.clear();
  double took = elapsed().count();
  done.Notify();

  int64_t unsent = 0;
  if (test.rate && !interrupted) {
    const double due = std::min(static_cast<double>(requests), std::ceil(seconds * *test.rate));
    unsent = std::max<int64_t>(0, static_cast<int64_t>(due) - tally.requests());
    took = std::max(took, (due - unsent) / *test.rate);
  }
  return tally.Report(took, unsent);
}

void PrintReport(const Json& report) {
  Table table = {{"", "count", "per second", "p50 ms", "p90 ms", "p99 ms", "p99.9 ms", "max ms"}};
  for (const char* kind : {"queries", "updates", "refusals"}) {
    const Json& summary = report[kind];
    if (summary["count"] == 0) continue;
    table.push_back(
        {kind, summary["count"].dump(), absl::StrFormat("%.1f", double{summary["per_second"]})});
    for (const auto& [name, share] : kQuantiles) {
      table.back().push_back(absl::StrFormat("%.3f", double{summary[name]}));
    }
  }
  PrintTable(table);
  Out() << report["requests"] << absl::StrFormat(" calls in %.1f s, ", double{report["seconds"]})
        << report["failed"] << " failed\n";
  for (const auto& [code, errors] : report["errors"].items()) {
    Out() << "  " << errors["count"] << ' ' << code << ": "
          << Printable(errors["example"].get<std::string>()) << '\n';
  }
  if (report["unsent"] > 0) {
    Out() << report["unsent"] << " calls were due but never sent: all --clients were busy\n";
  }
}

absl::Status Measure(const Arguments& arguments, const Workload& workload) {
  const LoadTestArguments& test = arguments.load_test;
  client::Options options = arguments.connection;
  if (options.timeout == absl::InfiniteDuration()) options.timeout = kCallTimeout;
  network::InstallEventEngine();  // gRPC's own would be the limit, rather than the server
  std::vector<Client> connections;
  Random random(test.seed);
  for (int i = 0; i < std::min(test.connections, test.clients.value_or(test.connections)); ++i) {
    TG_ASSIGN_OR_RETURN(const Client client, Client::Create(options));
    // Connects, and finds a wrong name before the clock runs. A busy server is no reason to stop.
    const absl::Status first = workload.Query(client, random);
    if (!first.ok() && !absl::IsResourceExhausted(first)) return first;
    connections.push_back(client);
  }

  constexpr int64_t kAnyNumber = std::numeric_limits<int64_t>::max();
  if (test.warmup_seconds > 0) {
    Drive(test, workload, connections, test.warmup_seconds, kAnyNumber, /*phase=*/0);
  }
  const Json report =
      Drive(test, workload, connections, test.seconds.value_or(test.requests ? INFINITY : 10),
            test.requests.value_or(kAnyNumber), /*phase=*/1);
  arguments.json ? PrintJson(report) : PrintReport(report);
  if (report["failed"] == report["requests"]) return absl::UnavailableError("no call succeeded");
  return absl::OkStatus();
}

}  // namespace

absl::Status LoadTest(const Client& client, const Arguments& arguments) {
  // The first signal ends the test, with its report. A second one ends the process.
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);

  if (const std::optional<int> nodes = arguments.load_test.open_inference_nodes) {
    formats::Graph graph;
    graph.matrix.rows = *nodes;
    return Measure(arguments, Workload(arguments, arguments.graph, graph));
  }
  const bool updates = arguments.load_test.update_share > 0;
  TG_ASSIGN_OR_RETURN(
      const client::ExportedGraph exported,
      client.ExportGraph(arguments.graph, {.matrix = updates, .nodes = true, .features = updates}));
  if (exported.info.rows() == 0 || exported.info.cols() == 0) {
    return Invalid("the graph \"", arguments.graph, "\" has no nodes");
  }
  if (!updates) return Measure(arguments, Workload(arguments, arguments.graph, exported.graph));

  // Random edges would ruin the user's graph.
  const std::string copy = absl::StrFormat("load-test-%08x", std::random_device()());
  TG_RETURN_IF_ERROR(
      Within("--updates runs on a copy of the graph",
             client.LoadGraph(copy, exported.graph, exported.info.device()).status()));
  absl::Status status = Measure(arguments, Workload(arguments, copy, exported.graph));
  status.Update(Within("the copy " + copy + " is left on the server", client.DropGraph(copy)));
  return status;
}

}  // namespace tilegraph::cli
