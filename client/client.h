#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/options.h"
#include "client/values.h"
#include "formats/graph.h"
#include "tilegraph/v1/algebra.pb.h"
#include "tilegraph/v1/service.pb.h"

// The C++ client. The .proto files say what each call and field means; this layer adds arrays of
// any size, replicas and retries.

namespace inference {
class ModelInferRequest;
class ModelInferResponse;
}  // namespace inference

namespace tilegraph::client {

class Replicas;

struct Update {
  std::optional<NodeFeatures> add_nodes;
  std::optional<Edges> remove_edges;
  std::optional<Edges> add_edges;
  std::optional<NodeFeatures> set_features;
  bool undirected = false;
  int64_t expected_version = 0;
  std::string id;  // by default a random one, which covers the client's own retries
};

struct GraphParts {
  bool matrix = false;
  bool nodes = false;
  bool features = false;
};

struct ExportedGraph {
  v1::GraphInfo info;
  formats::Graph graph;  // with the parts that were asked for
};

struct GraphDescription {
  v1::GraphInfo info;
  v1::Degrees degrees;
  std::vector<v1::KernelChoice> kernels;
  std::optional<formats::Array> picture;
  std::optional<formats::Array> reordered_picture;
};

struct Model {
  formats::Bytes description;  // model.json
  formats::Bytes weights;      // weights.safetensors
  std::string graph;           // that it is bound to, if any
};

// Reads a folder that tilegraph.export wrote.
absl::StatusOr<Model> ReadModel(const std::string& folder);

struct Delivery {
  bool keep = false;        // leave the values on the server
  bool with_nodes = false;  // also fetch the node of each row
};

struct Result {
  formats::Array values;     // empty if kept
  std::optional<Held> kept;  // if asked for
  Nodes nodes;               // if asked for, and not listed in the request
  v1::Trace trace;
};

struct SpmmOptions {
  v1::Reduce reduce = v1::REDUCE_SUM;
  bool transpose = false;
  Delivery delivery;
};

struct Forward {
  std::string model;
  std::string graph;
  std::optional<Operand> features;
  v1::DataType precision = v1::DATA_TYPE_UNSPECIFIED;
  bool bypass_cache = false;
  v1::Route route = v1::ROUTE_AUTO;
  std::optional<NodeFeatures> extra_nodes;
  std::optional<Edges> extra_edges;
};

struct SmallGraphs {
  formats::Array features;
  Edges edges;
  std::optional<formats::Array> batch;
};

// The lists of all nodes asked for, one after another.
struct Recommendations {
  std::vector<int64_t> counts;
  formats::NodeIds ids;
  std::vector<float> scores;
  v1::Trace trace;
};

struct Eigenpairs {
  std::vector<double> eigenvalues;
  std::vector<double> residuals;
  int iterations = 0;
  Result vectors;  // has the trace, with or without vectors
};

struct SddmmOptions {
  bool with_edges = false;
  bool keep = false;
};

struct EdgeScores {
  Result scores;
  std::optional<Edges> edges;
};

// Thread-safe; copies share their connections. Calls block, and take turns among the replicas that
// report themselves ready. A call whose server goes away starts over on another, if that is safe.
// Errors carry the server's code and message.
class Client {
 public:
  // Checks the options. Connections are made when they are needed.
  static absl::StatusOr<Client> Create(Options options = {});

  absl::StatusOr<v1::ServerStatus> GetStatus() const;

  // For use in many calls. Given a graph, the tensor lies on its device, and no call copies it.
  absl::StatusOr<Held> Upload(const formats::Array& array, const std::string& graph = "") const;
  absl::StatusOr<formats::Array> Download(const Held& tensor) const;
  absl::Status Drop(const Held& tensor) const;

  absl::StatusOr<v1::GraphInfo> LoadGraph(const std::string& name, formats::Graph graph,
                                          const std::string& device = "") const;
  absl::StatusOr<v1::GraphInfo> UpdateGraph(const std::string& name, const Update& update) const;
  absl::Status DropGraph(const std::string& name) const;
  absl::StatusOr<v1::ListGraphsResponse> ListGraphs() const;
  absl::StatusOr<GraphDescription> DescribeGraph(const std::string& name,
                                                 int picture_size = 0) const;
  absl::StatusOr<ExportedGraph> ExportGraph(const std::string& name,
                                            GraphParts parts = {true, true, true}) const;

  absl::StatusOr<v1::ModelInfo> LoadModel(const std::string& name, const Model& model) const;
  absl::Status DropModel(const std::string& name) const;
  absl::StatusOr<v1::ListModelsResponse> ListModels() const;
  absl::StatusOr<v1::ModelInfo> DescribeModel(const std::string& name) const;
  absl::StatusOr<Model> ExportModel(const std::string& name) const;

  absl::StatusOr<Result> Spmm(const std::string& graph, const Operand& x,
                              const SpmmOptions& options = {}) const;
  // Without `nodes`, every node.
  absl::StatusOr<Result> Infer(const Forward& forward, const Nodes& nodes = {},
                               Delivery delivery = {}) const;
  absl::StatusOr<Result> InferSmallGraphs(const Forward& forward, const SmallGraphs& graphs) const;
  absl::StatusOr<Result> ScoreLinks(const Forward& forward, const Edges& pairs) const;
  absl::StatusOr<Recommendations> Recommend(const Forward& forward, const formats::NodeIds& nodes,
                                            int k = 10, bool include_neighbors = false) const;

  absl::StatusOr<v1::SpgemmResponse> Spgemm(const v1::SpgemmRequest& request) const;
  absl::StatusOr<Eigenpairs> Eigs(const v1::EigsRequest& request) const;
  absl::StatusOr<EdgeScores> Sddmm(const std::string& graph, const Operand& x,
                                   const std::optional<Operand>& y = std::nullopt,
                                   SddmmOptions options = {}) const;
  absl::StatusOr<v1::EvaluateResponse> Evaluate(const Forward& forward, const Nodes& nodes,
                                                const formats::Array& targets, v1::Metric metric,
                                                double sigma = 1) const;

  // The Open Inference Protocol's call, which other servers answer too. Its messages are in
  // "inference/open_inference.pb.h".
  absl::StatusOr<inference::ModelInferResponse> ModelInfer(
      const inference::ModelInferRequest& request) const;

 private:
  explicit Client(std::shared_ptr<Replicas> replicas) : replicas_(std::move(replicas)) {}

  std::shared_ptr<Replicas> replicas_;
};

}  // namespace tilegraph::client
