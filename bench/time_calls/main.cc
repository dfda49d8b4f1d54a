// The C++ side of bench/survey.py, which runs it in a folder of operands. For each line
// "INTERFACE FEATURE" that it reads, it makes that call and prints the milliseconds taken.

#include <grpcpp/create_channel.h>

#include <functional>
#include <iostream>
#include <map>
#include <numeric>

#include "absl/log/check.h"
#include "absl/time/clock.h"
#include "client/client.h"
#include "formats/arrays/npy.h"
#include "inference/open_inference.grpc.pb.h"

namespace tilegraph {
namespace {

using Calls = std::map<std::string, std::function<absl::Status()>>;
using Ids = std::vector<int64_t>;

template <typename T>
T Checked(absl::StatusOr<T> result) {
  QCHECK_OK(result.status());
  return *std::move(result);
}

formats::Array Read(const std::string& name) { return Checked(formats::ReadNpy(name + ".npy")); }
Ids ReadIds(const std::string& name) { return Checked(formats::ToVector<int64_t>(Read(name))); }

Calls NativeCalls(const client::Client& client) {
  const client::Forward cached{"sage", "graph"};
  const auto afresh = [](const char* model) {
    return client::Forward{.model = model, .graph = "graph", .bypass_cache = true};
  };
  const auto spmm = [=](const char* x, v1::Reduce reduce) {
    return [=, x = Read(x)] { return client.Spmm("graph", x, {reduce}).status(); };
  };
  const auto infer = [=](const client::Forward& forward, const client::Nodes& nodes = {}) {
    return [=] { return client.Infer(forward, nodes).status(); };
  };
  const Ids nodes = ReadIds("nodes");
  const client::Edges pairs = Checked(formats::ReadEdgeList("pairs.npy"));
  v1::SpgemmRequest spgemm;
  spgemm.set_name("product");
  spgemm.set_a("graph");
  spgemm.set_b("graph");
  v1::EigsRequest eigs;
  eigs.set_graph("graph");
  eigs.set_k(3);
  eigs.set_tolerance(1e-8);
  return {
      {"c++ status", [=] { return client.GetStatus().status(); }},
      {"c++ load",
       [=, graph = Checked(formats::ReadGraph("graph.npz", {.features_path = "features.npy"}))] {
         return client.LoadGraph("loaded", graph).status();
       }},
      {"c++ save", [=] { return client.ExportGraph("graph").status(); }},
      {"c++ spmm", spmm("x", v1::REDUCE_SUM)},
      {"c++ spmm-half", spmm("half", v1::REDUCE_SUM)},
      {"c++ spmm-max", spmm("x", v1::REDUCE_MAX)},
      {"c++ sddmm", [=, x = Read("x")] { return client.Sddmm("graph", x).status(); }},
      {"c++ spgemm", [=] { return client.Spgemm(spgemm).status(); }},
      {"c++ eigs", [=] { return client.Eigs(eigs).status(); }},
      {"c++ forward-gcn", infer(afresh("gcn"))},
      {"c++ forward-gat", infer(afresh("gat"))},
      {"c++ query", infer(afresh("sage"), {nodes})},
      {"c++ query-cached", infer(cached, {nodes})},
      {"c++ links", [=] { return client.ScoreLinks(cached, pairs).status(); }},
      {"c++ recommend", [=] { return client.Recommend(cached, nodes).status(); }},
      {"c++ eval",
       [=, targets = Read("targets")] {
         return client.Evaluate(cached, {}, targets, v1::METRIC_ACCURACY).status();
       }},
      {"c++ small-graphs",
       [=,
        graphs = client::SmallGraphs{Read("features"), Checked(formats::ReadEdgeList("edges.npy")),
                                     Read("batch")}] {
         return client.InferSmallGraphs({"pooling"}, graphs).status();
       }},
      {"c++ update", [=] { return client.UpdateGraph("graph", {.add_edges = pairs}).status(); }},
  };
}

Calls OpenInferenceCalls(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  const std::shared_ptr stub = inference::GRPCInferenceService::NewStub(
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
  const auto infer = [=](const std::string& model, const Ids& nodes, bool afresh) {
    inference::ModelInferRequest request;
    request.set_model_name(model + ":graph");
    (*request.mutable_parameters())["bypass_cache"].set_bool_param(afresh);
    auto& input = *request.add_inputs();
    input.set_name("nodes");
    input.set_datatype("INT64");
    input.add_shape(std::ssize(nodes));
    request.add_raw_input_contents(formats::Bytes::Of(nodes).view());
    return [=] {
      grpc::ClientContext context;
      inference::ModelInferResponse response;
      const grpc::Status status = stub->ModelInfer(&context, request, &response);
      return status.ok() ? absl::OkStatus() : absl::UnknownError(status.error_message());
    };
  };
  Ids all(Read("targets").size());
  std::iota(all.begin(), all.end(), 0);
  return {{"oip forward-gcn", infer("gcn", all, true)},
          {"oip forward-gat", infer("gat", all, true)},
          {"oip query", infer("sage", ReadIds("nodes"), true)},
          {"oip query-cached", infer("sage", ReadIds("nodes"), false)}};
}

void TimeCalls(const std::string& address) {
  Calls calls = NativeCalls(Checked(client::Client::Create({.servers = address})));
  calls.merge(OpenInferenceCalls(address));
  for (std::string line; std::getline(std::cin, line);) {
    const auto& call = calls.at(line);
    const absl::Time start = absl::Now();
    QCHECK_OK(call());
    std::cout << absl::ToDoubleMilliseconds(absl::Now() - start) << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace tilegraph

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: tilegraph-time-calls HOST:PORT\n";
    return 2;
  }
  tilegraph::TimeCalls(argv[1]);
}
