#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "absl/status/status.h"
#include "client/options.h"
#include "formats/options.h"

namespace tilegraph::client {
class Client;
}

namespace tilegraph::cli {

struct Arguments;
using Command = absl::Status(const client::Client&, const Arguments&);

// The files that hold the credentials of client::Options.
struct CredentialFiles {
  std::string authorities;
  std::string certificate;
  std::string key;
  std::string token;
};

struct NodeArguments {
  std::string list;   // with commas between
  std::string file;   // in place of `list`
  std::string items;  // with commas between
};

struct ForwardArguments {
  std::string features;
  std::string precision = "float32";
  std::string route = "auto";
  bool no_cache = false;
  std::string extra_nodes;
  std::string extra_edges;
};

struct UpdateArguments {
  std::string add_nodes;
  std::string remove_edges;
  std::string add_edges;
  std::string set_features;
  bool items = false;
  int64_t expected_version = 0;
  std::string id;
};

struct LoadTestArguments {
  std::optional<int> clients;
  int connections = 8;
  std::optional<double> rate;
  std::optional<double> seconds;
  std::optional<int64_t> requests;
  double warmup_seconds = 0;
  int nodes_per_query = 1;
  int width = 32;
  double update_share = 0;
  int edges_per_update = 10;
  uint64_t seed = 0;
  std::optional<int> open_inference_nodes;
};

// The command line, parsed. parse.cc says what each field means, and which commands have it.
struct Arguments {
  Command* command = nullptr;
  client::Options connection;
  CredentialFiles credentials;
  bool json = false;
  std::string output;

  std::string new_name;
  std::string graph;
  std::string second_graph;
  std::string model;
  std::string file;
  std::string second_file;
  std::string repository;

  formats::GraphOptions reading;
  NodeArguments nodes;
  ForwardArguments forward;
  UpdateArguments update;
  LoadTestArguments load_test;

  double wait_seconds = 0;
  std::string device;
  bool draw = false;
  bool keep = false;
  std::string reduce = "sum";
  bool transpose = false;
  bool transpose_second = false;
  bool drop_diagonal = false;
  std::optional<int> k;
  bool include_neighbors = false;
  std::string eigs_of = "matrix";
  double tolerance = 0;
  int max_iterations = 0;
  std::string metric;
  double sigma = 1;
  std::optional<int> keep_versions;
};

// Returns the exit status instead where nothing is left to do: after help, or after wrong usage.
std::variant<Arguments, int> Parse(int argc, char** argv);

}  // namespace tilegraph::cli
