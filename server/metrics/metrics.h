#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace tilegraph::metrics {

// Where a request spent its time.
struct Stages {
  absl::Duration queue;     // waiting for a device
  absl::Duration transfer;  // copying between host and device
  absl::Duration compute;
};

// What the server holds at one moment. It is read anew for each scrape, so a graph or a model has
// series only while it is resident.
struct Snapshot {
  struct Device {
    std::string name;    // "cuda:0"
    std::string gpu;     // "NVIDIA H100"; empty for the CPU
    std::string family;  // "hopper"; empty for the CPU
    int64_t used_bytes = 0;
    int64_t budget_bytes = 0;
  };
  struct Graph {
    std::string name;
    std::string device;
    std::string kernel;  // as `graph info` names it
    int64_t version = 0;
    int64_t entries = 0;
    int64_t resident_bytes = 0;
  };
  struct Model {
    std::string name;
    int64_t version = 0;
    int64_t resident_bytes = 0;
  };

  std::vector<Device> devices;
  std::vector<Graph> graphs;
  std::vector<Model> models;
  int64_t queued_requests = 0;
  int64_t host_used_bytes = 0;  // held for requests in flight
  int64_t host_budget_bytes = 0;
  int64_t load_failures = 0;  // stored or published items that cannot be loaded at present
};

// The server's counters and histograms. Thread-safe, and cheap enough to call for every request.
//
// Each distinct label makes series that last as long as the process. So labels come from a fixed
// set, and never from a request.
class Metrics {
 public:
  Metrics();
  ~Metrics();

  // One finished or refused RPC.
  void RecordCall(std::string_view method, absl::StatusCode code, absl::Duration latency);

  // One request that reached a device. `operation` is "spmm", "forward", "nodes" and so on.
  void RecordStages(std::string_view operation, const Stages& stages);

  // `requests` requests that ran together.
  void RecordBatch(std::string_view operation, int requests);

  // One request served by `kernel`, as `graph info` names it.
  void RecordKernel(std::string_view kernel);

  // One node query that was, or was not, answered from cached outputs.
  void RecordCacheLookup(bool hit);

  // All of the above and `snapshot`, in Prometheus' text format.
  std::string Render(const Snapshot& snapshot, bool ready) const;

 private:
  struct Families;
  std::unique_ptr<Families> families_;
};

}  // namespace tilegraph::metrics
