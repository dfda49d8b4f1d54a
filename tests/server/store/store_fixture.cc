#include "tests/server/store/store_fixture.h"

#include <numeric>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "formats/arrays/file.h"
#include "formats/arrays/safetensors.h"
#include "formats/node_ids.h"
#include "kernels/format/if_weighted.h"

namespace tilegraph::store {
namespace {

namespace fs = std::filesystem;

std::string ShowEdges(const GraphVersion& version) {
  const auto matrix = version.matrix->HostMatrix();
  const backend::EdgeOrder order = version.matrix->UsersEdgeOrder();
  const bool bipartite = version.nodes.bipartite();
  const Ids rows = version.nodes.table().All();
  const Ids cols = version.ColumnIds().All();
  Texts edges(matrix->entries());
  for (int32_t row = 0; row < matrix->rows; ++row) {
    for (int32_t i = matrix->offsets[row]; i < matrix->offsets[row + 1]; ++i) {
      const std::string a = formats::IdText(rows, row),
                        b = formats::IdText(cols, matrix->columns[i]);
      std::string& edge = edges[order ? (*order)[i] : i];
      edge = bipartite ? absl::StrCat(a, ">", b) : absl::StrCat(b, ">", a);
      kernels::IfWeighted(matrix->values, [&]<typename T>(const std::vector<T>& values) {
        if (values[i] != T(1)) edge += "*" + c10::str(values[i]);
      });
    }
  }
  return absl::StrJoin(edges, " ");
}

std::string ShowFeatures(const GraphVersion& version) {
  std::string text;
  const absl::Status status = version.device().Run([&] {
    if (version.graph->feature_width() == 0) return absl::OkStatus();
    const at::Tensor features =
        version.device().ToHost(version.graph->AllFeatures().to(at::kFloat));
    text = " |";
    for (int32_t row = 0; row < version.nodes.size(); ++row) {
      const Ids id = version.nodes.IdsOf({&row, 1}, version.nodes.SideOf(row));
      const std::span values(features[row].const_data_ptr<float>(), features.size(1));
      absl::StrAppend(&text, " ", formats::IdText(id, 0), "=", absl::StrJoin(values, ","));
    }
    return absl::OkStatus();
  });
  return status.ok() ? text : status.ToString();
}

}  // namespace

GraphSource EdgeSource(int64_t nodes, const Integers& sources, const Integers& targets) {
  std::vector<float> features(nodes);
  std::iota(features.begin(), features.end(), 1);
  return {.rows = nodes,
          .cols = nodes,
          .row_indices = TensorOf(targets, std::ssize(targets)),
          .columns = TensorOf(sources, std::ssize(sources)),
          .orientation = Rows::kTargets,
          .features = TensorOf(features, {nodes, 1})};
}

snapshot::Model ScalingModel(float factor) {
  const std::string description = R"({"format": "tilegraph-model", "version": 1, "name": "Scale",
      "layers": [], "input_width": 1,
      "steps": [{"op": "features"}, {"op": "linear", "inputs": [0], "weight": "w"}]})";
  const formats::NamedArrays weights = {{"w", formats::Array::Of(std::vector{factor}, {1, 1})}};
  return {formats::Bytes::Of(description),
          formats::Bytes::Of(formats::SerializeSafetensors(weights).value())};
}

std::string Show(const absl::StatusOr<GraphHandle>& graph) {
  if (!graph.ok()) return graph.status().ToString();
  return absl::StrCat("v", (*graph)->version, " ", ShowEdges(**graph), ShowFeatures(**graph));
}

std::string Show(const Store& store) {
  Texts lines;
  for (const GraphHandle& graph : store.ListGraphs())
    lines.push_back(graph->name + " " + Show(graph));
  for (const ModelHandle& model : store.ListModels()) {
    const float factor =
        formats::ParseSafetensors(model->files.weights).value().at("w").elements<float>()[0];
    lines.push_back(
        absl::StrCat(model->name, " v", model->version, " x", factor, model->files.graph));
  }
  return absl::StrJoin(lines, "\n");
}

std::map<fs::path, std::string> FilesIn(const fs::path& folder) {
  std::map<fs::path, std::string> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files[entry] = formats::ReadFile(entry.path()).value().view();
  }
  return files;
}

bool Eventually(absl::FunctionRef<bool()> condition) {
  for (int i = 0; i < 6000 && !condition(); ++i) absl::SleepFor(absl::Milliseconds(5));
  return condition();
}

void StoreFixture::Open(StoreOptions options) {
  store_.reset();
  store_ = Store::Open({&device()}, std::move(options)).value();
  EXPECT_OK(store_->Restore());
}

}  // namespace tilegraph::store
