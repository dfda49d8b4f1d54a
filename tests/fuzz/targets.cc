#include "tests/fuzz/targets.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "formats/arrays/file.h"
#include "formats/arrays/npy.h"
#include "formats/arrays/safetensors.h"
#include "formats/edge_list.h"
#include "formats/graph.h"
#include "formats/node_list.h"
#include "formats/node_table.h"
#include "server/base/address.h"
#include "server/model/model.h"
#include "server/rpc/access.h"
#include "server/store/batch.h"

namespace tilegraph::fuzz {
namespace {

using namespace std::string_literals;
using formats::Array;
using formats::Bytes;

void Require(bool condition, std::string_view what) {
  if (condition) return;
  std::cerr << "unsound result: " << what << '\n';
  std::abort();
}

// Exactly as long as the input, so that a sanitizer sees any read past its end.
Bytes Copy(std::string_view input) { return Bytes::Of(std::vector(input.begin(), input.end())); }

std::string PathTo(std::string_view input) {
  static const int file = memfd_create("input", 0);
  Require(
      ftruncate(file, 0) == 0 && pwrite(file, input.data(), input.size(), 0) == std::ssize(input),
      "the input could not be stored");
  return absl::StrCat("/proc/self/fd/", file);
}

void CheckArray(const Array& array) {
  Require(Array::FromBytes(array.dtype, array.shape, array.data).ok(), "the shape fits the bytes");
}

// The last byte picks the options, so that mutations reach those too.
bool Graph(std::string_view input) {
  const int choice = input.empty() ? 0 : input.back() - '\n';
  const formats::GraphOptions options{{.undirected = (choice & 1) != 0}, (choice & 6) == 2};
  const absl::StatusOr<formats::Graph> graph = formats::ReadGraph(PathTo(input), options);
  if (!graph.ok()) {
    Require(graph.status().message().find('\n') == std::string_view::npos, "a message is one line");
    return false;
  }
  const formats::Matrix matrix = formats::ToCoordinates(graph->matrix);
  const auto below = [](int32_t bound) { return [=](int32_t i) { return i >= 0 && i < bound; }; };
  Require(matrix.row_indices.size() == matrix.columns.size(), "each entry has a row");
  Require(std::ranges::all_of(matrix.row_indices, below(matrix.rows)), "rows are in range");
  Require(std::ranges::all_of(matrix.columns, below(matrix.cols)), "columns are in range");
  Require(!matrix.values || matrix.values->size() == matrix.entries(), "each entry has a value");
  Require(!graph->names || formats::CountOf(*graph->names) == matrix.rows, "each row has a name");
  return true;
}

bool Edges(std::string_view input) {
  const absl::StatusOr<formats::EdgeList> edges = formats::ReadEdgeList(PathTo(input));
  if (!edges.ok()) return false;
  Require(formats::CountOf(edges->sources) == formats::CountOf(edges->targets),
          "edges have two ends");
  return true;
}

bool Features(std::string_view input) {
  const absl::StatusOr<formats::NodeTable> table = formats::ReadFeatures(PathTo(input));
  if (!table.ok()) return false;
  CheckArray(table->values);
  Require(!table->ids || formats::CountOf(*table->ids) == table->values.shape[0], "rows have ids");
  return true;
}

bool Nodes(std::string_view input) { return formats::ReadNodeList(PathTo(input)).ok(); }

bool Npy(std::string_view input) {
  const absl::StatusOr<Array> array = formats::ParseNpy(Copy(input));
  if (array.ok()) CheckArray(*array);
  return array.ok();
}

bool Safetensors(std::string_view input) {
  const absl::StatusOr<formats::NamedArrays> arrays = formats::ParseSafetensors(Copy(input));
  for (const auto& [name, array] : arrays.value_or(formats::NamedArrays())) CheckArray(array);
  return arrays.ok();
}

const std::string& Weights() {
  static const std::string file = *formats::SerializeSafetensors(
      {{"b", Array::Of<float>({1, 2})}, {"w", Array::Of<float>({1, 2, 3, 4}, {2, 2})}});
  return file;
}

bool Model(std::string_view input) { return model::Model::Load(input, Weights()).ok(); }
bool Batch(std::string_view input) { return store::ParseBatch(Copy(input)).ok(); }
bool Access(std::string_view input) { return rpc::AccessList::Parse(input).ok(); }
bool Address(std::string_view input) { return base::Address::Parse(input).ok(); }

std::string NpyFile(const Array& array) {
  return absl::StrCat(formats::NpyHeader(array), array.data.view());
}

std::string SavedGraph() {
  const std::string path =
      std::filesystem::temp_directory_path() / absl::StrCat("fuzz-", getpid(), ".npz");
  const formats::Graph graph{.matrix = {2, 2, {0, 1, 2}, {}, {1, 0}},
                             .names = std::vector<std::string>{"a", "b"}};
  Require(formats::WriteGraph(path, graph).ok(), "a seed could not be written");
  std::string file(formats::ReadFile(path)->view());
  std::filesystem::remove(path);
  return file;
}

std::vector<Target> MakeTargets() {
  const std::vector<std::string> edge_lists = {
      "0 1\n1 2\n2 0\n",
      "Title\n\nsource;target;weight\n1;2;0,5\n2;3;2\n",
      "Source,Target,Type\n\"a \"\"b\"\"\",c,Undirected\nc,d,Directed\n",
      "% sym weighted\n# FromNodeId\tToNodeId\n1\t2\t3\t1289241911\n2\t3\t-1e3\t1289241941\n",
      "ann,bob\nbob,cy\n",
      NpyFile(Array::Of<int64_t>({0, 1, 2, 1, 2, 0}, {2, 3}))};
  return {
      {"edge_list", Graph, edge_lists},
      {"update", Edges, edge_lists},
      {"matrix",
       Graph,
       {"%%MatrixMarket matrix coordinate real general\n% c\n3 4 3\n1 1 .5\n3 4 1D2\n1 1 -2\n",
        "%%MatrixMarket matrix coordinate complex hermitian\n2 2 2\n2 1 1 2\n2 2 3 0\n",
        "%%MatrixMarket matrix coordinate pattern skew-symmetric\n3 3 2\n2 1\n1 3\n",
        "%%MatrixMarket matrix array integer symmetric\n2 2\n1\n0\n3\n", SavedGraph()}},
      {"features",
       Features,
       {"id,f,g,label\n7,0.5,true,x\n5,3,false,y\n", ",0,1,2\n1,0.5,2,3\n", "0.5 2\n3 4\n",
        "\xff\xfe.\0005\0\n\0"s}},
      {"nodes", Nodes, {"id\nann\n\"b, o\"\n", ",node,f\n0,7,x\n1,5,y\n", "1\n0\n1\n"}},
      {"npy",
       Npy,
       {NpyFile(Array::Of<double>({1, 2}, {1, 2})),
        "\x93NUMPY\1\0\x36\0{'descr':'>i2','fortran_order':True,'shape':(2, 1, 2)}12345678"s}},
      {"safetensors", Safetensors, {Weights()}},
      {"model", Model, {R"({"format": "tilegraph-model", "version": 1, "name": "M", "layers": [],
        "input_width": 2, "steps": [{"op": "features"},
        {"op": "linear", "inputs": [0], "weight": "w", "bias": "b", "relu": true},
        {"op": "propagate", "inputs": [1, 0], "normalization": "gcn"},
        {"op": "attend", "inputs": [2, 2], "score": "additive", "heads": 1, "key_vector": "b",
         "query_vector": "b", "slope": 0.2, "self_loops": true},
        {"op": "concatenate", "inputs": [2, 3]},
        {"op": "slice", "inputs": [4], "start": 1, "stop": 3}]})"}},
      {"logged_update", Batch, {*store::Serialize({})}},
      {"access_file",
       Access,
       {"# c\nread token reader-0123456789abcdef\nchange certificate ops\n"}},
      {"address", Address, {"127.0.0.1:8001", "[::1]:0"}},
  };
}

}  // namespace

std::span<const Target> Targets() {
  static const std::vector<Target> targets = MakeTargets();
  return targets;
}

}  // namespace tilegraph::fuzz
