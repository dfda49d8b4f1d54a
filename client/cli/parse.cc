// Every command, with its options and its help.

#include <CLI/CLI.hpp>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/commands.h"
#include "client/cli/text.h"
#include "client/cli/usage.h"

namespace tilegraph::cli {
namespace {

constexpr int kWrongUsage = 2;

CLI::App& Group(CLI::App& app, const std::string& name, const std::string& summary) {
  return *app.add_subcommand(name, summary)->require_subcommand(1)->footer("");
}

void AddConnectionOptions(CLI::App& app, Arguments& a) {
  const auto add = [&](const std::string& flag, std::string& value, const std::string& type,
                       const std::string& variable, const std::string& help) {
    return app.add_option(flag, value, help)->type_name(type)->envname(variable);
  };
  add("--server", a.connection.servers, "HOST:PORT", "TILEGRAPH_SERVER",
      "The server, or replicas with commas between")
      ->capture_default_str();
  app.add_option_function<double>(
         "--timeout", [&a](double seconds) { a.connection.timeout = absl::Seconds(seconds); },
         "Give up on a call after this long")
      ->type_name("SECONDS")
      ->check(kPositive);

  const auto use_tls = [&a]() -> client::Tls& {
    return a.connection.tls ? *a.connection.tls : a.connection.tls.emplace();
  };
  app.add_flag_callback("--tls", use_tls, "Use TLS, as any --tls- option does")
      ->envname("TILEGRAPH_TLS");
  app.add_option_function<std::string>(
         "--tls-server-name", [=](const std::string& name) { use_tls().server_name = name; },
         "The name in the server's certificate")
      ->type_name("NAME")
      ->envname("TILEGRAPH_TLS_SERVER_NAME");
  CredentialFiles& files = a.credentials;
  add("--tls-ca", files.authorities, "FILE", "TILEGRAPH_TLS_CA", "The authorities to trust");
  CLI::Option* certificate =
      add("--tls-cert", files.certificate, "FILE", "TILEGRAPH_TLS_CERT", "A client certificate");
  CLI::Option* key = add("--tls-key", files.key, "FILE", "TILEGRAPH_TLS_KEY", "Its key");
  certificate->needs(key);
  key->needs(certificate);
  add("--token-file", files.token, "FILE", "TILEGRAPH_TOKEN_FILE",
      "Holds the token; or set TILEGRAPH_TOKEN");
}

void AddGraphCommands(CLI::App& app, Arguments& a) {
  CLI::App& graph = Group(app, "graph", "Load, inspect, update, save and drop graphs");
  Usage(graph, a, GraphLoad, "load", "Load a graph, or replace the one of that name",
        {"graph load cora edges.csv --features features.npy --undirected",
         "graph load ratings ratings.parquet --bipartite --weight-column rating",
         "graph load web adjacency.npz --rows sources"})
      .Positional("NAME", a.new_name, "The name to serve it under")
      .Positional("FILE", a.file, "An edge list, Matrix Market, SciPy .npz or edge_index .npy")
      .GraphFile()
      .Text("--device", a.device, "DEVICE", "Such as cuda:1; by default the one with most room");
  Usage(graph, a, GraphInfo, "info", "Show a graph's size, degrees, tiles, kernels and memory",
        {"graph info cora --draw"})
      .Graph()
      .Flag("--draw", a.draw, "Draw the matrix before and after reordering");
  Usage(graph, a, GraphList, "list", "List the resident graphs", {"graph list"});
  Usage(graph, a, GraphDrop, "drop", "Drop a graph", {"graph drop cora"}).Graph();
  Usage(graph, a, GraphSave, "save", "Write a graph to a file", {"graph save cora cora.npz"})
      .Graph()
      .Positional("FILE", a.file, ".npz holds all of it, .mtx the matrix, .csv the edges");

  Usage update(graph, a, GraphUpdate, "update", "Apply one batch of changes, all or none",
               {"graph update cora --add-edges new.csv --remove-edges old.csv --undirected",
                "graph update payments --add-nodes accounts.csv --add-edges transfers.csv"});
  update.Graph().Reading();
  update.Text("--add-edges", a.update.add_edges, "FILE", "An edge list");
  update.Text("--remove-edges", a.update.remove_edges, "FILE", "An edge list");
  update.Text("--set-features", a.update.set_features, "FILE", "Ids with their new features");
  update.Text("--add-nodes", a.update.add_nodes, "FILE", "Ids, with features if the graph has any");
  update.Flag("--items", a.update.items, "Those two files list a bipartite graph's items");
  update.Number("--expect-version", a.update.expected_version, kPositive,
                "Fail unless the graph is at this version");
  update.Text("--update-id", a.update.id, "ID", "Makes it harmless to repeat the command");
}

void AddModelCommands(CLI::App& app, Arguments& a) {
  CLI::App& model = Group(app, "model", "Load, inspect and drop models");
  Usage(model, a, ModelLoad, "load", "Load a model, or replace the one of that name",
        {"model load gcn my-model --graph cora"})
      .Positional("NAME", a.new_name, "The name to serve it under")
      .Positional("DIR", a.file, "A folder that tilegraph.export wrote")
      .Text("--graph", a.graph, "GRAPH", "Bind it to this graph, for stock inference clients");
  Usage(model, a, ModelInfo, "info", "Show a model's layers and widths", {"model info gcn"})
      .Model();
  Usage(model, a, ModelList, "list", "List the resident models", {"model list"});
  Usage(model, a, ModelDrop, "drop", "Drop a model", {"model drop gcn"}).Model();

  Usage(app, a, Infer, "infer", "Run a model on a graph, or on some of its nodes",
        {"infer gcn cora --nodes 3,17", "infer gcn cora -o outputs.csv",
         "infer sage payments --extra-nodes new.csv --extra-edges links.csv --nodes p901"})
      .Forward()
      .Nodes()
      .OutputOrKeep()
      .Text("--items", a.nodes.items, "LIST", "Items of a bipartite graph, with commas between");
  Usage recommend(app, a, Recommend, "recommend", "Rank the nodes that a node is not yet linked to",
                  {"recommend lightgcn ratings --nodes 3,17 -k 5"});
  recommend.Forward().Nodes().Output();
  recommend.Number("-k", a.k, kPositive, "How many for each node (10)");
  recommend.Flag("--include-neighbors", a.include_neighbors, "Also rank its neighbours");
  Usage(app, a, Score, "score", "Score pairs of nodes by the dot product of their outputs",
        {"score sage friends --pairs candidates.csv -o scores.csv"})
      .Forward()
      .Output()
      .Text("--pairs", a.file, "FILE", "An edge list")
      ->required();
  Usage eval(app, a, Eval, "eval", "Measure a model's accuracy or loss against targets",
             {"eval gcn cora --targets labels.npy --nodes-file test_mask.npy --metric accuracy"});
  eval.Forward().Nodes();
  eval.Text("--targets", a.file, "FILE", "Classes or values, by node")->required();
  eval.Choice("--metric", a.metric, {"accuracy", "smooth-l1"}, "What to measure")->required();
  eval.Number("--sigma", a.sigma, kPositive, "The loss is quadratic below 1/N² (1)");
}

void AddAlgebraCommands(CLI::App& app, Arguments& a) {
  Usage spmm(app, a, Spmm, "spmm", "Multiply a graph's matrix by a dense one",
             {"spmm cora X.npy -o Y.npy", "spmm cora X.npy --reduce mean --transpose -o Y.csv",
              "spmm cora \"$(tilegraph spmm cora X.npy --keep)\" -o two_hops.npy"});
  spmm.Graph().Positional("X", a.file, ".npy, or the @NAME of a held tensor").OutputOrKeep();
  spmm.Choice("--reduce", a.reduce, {"sum", "mean", "max", "min"}, "How a row's terms combine");
  spmm.Flag("--transpose", a.transpose, "Multiply by the transpose");

  Usage spgemm(app, a, Spgemm, "spgemm", "Multiply two graphs into a new one",
               {"spgemm two_hops cora cora",
                "spgemm similar ratings ratings --transpose-a --drop-diagonal --top-k 50"});
  spgemm.Positional("NEW_NAME", a.new_name, "The name of the product")
      .Positional("A", a.graph, "A resident graph")
      .Positional("B", a.second_graph, "A resident graph");
  spgemm.Flag("--transpose-a", a.transpose, "Use A's transpose");
  spgemm.Flag("--transpose-b", a.transpose_second, "Use B's transpose");
  spgemm.Flag("--drop-diagonal", a.drop_diagonal, "Leave the diagonal out");
  spgemm.Number("--top-k", a.k, kPositive, "Keep only the N largest entries of each row");

  Usage eigs(app, a, Eigs, "eigs", "Find the largest eigenpairs of a symmetric graph",
             {"eigs cora -k 8 -o vectors.npy", "eigs cora --of normalized-laplacian"});
  eigs.Graph().Output();
  eigs.Number("-k", a.k, kPositive, "How many (1)");
  eigs.Choice("--of", a.eigs_of,
              {"matrix", "normalized-adjacency", "laplacian", "normalized-laplacian"},
              "Of which matrix");
  eigs.Number("--tolerance", a.tolerance, kPositive, "The largest relative residual");
  eigs.Number("--max-iterations", a.max_iterations, kPositive, "The most products");

  Usage(app, a, Sddmm, "sddmm", "For every edge, take the dot product of its ends' rows",
        {"sddmm cora X.npy -o scores.csv"})
      .Graph()
      .Positional("X", a.file, "A row for each row of the matrix: .npy or @NAME")
      .OutputOrKeep()
      .Text("Y", a.second_file, "", "A row for each column; by default X");

  CLI::App& tensor = Group(app, "tensor", "Hold arrays on the server between commands");
  Usage(tensor, a, TensorPut, "put", "Upload an array, and print its @NAME", {"tensor put X.npy"})
      .Positional("FILE", a.file, ".npy");
  Usage(tensor, a, TensorGet, "get", "Download a held array", {"tensor get @NAME -o Y.npy"})
      .Positional("NAME", a.file, "As put or --keep printed it")
      .Output();
  Usage(tensor, a, TensorDrop, "drop", "Free a held array", {"tensor drop @NAME"})
      .Positional("NAME", a.file, "As put or --keep printed it");
}

void AddPublishCommands(CLI::App& app, Arguments& a) {
  CLI::App& publish = Group(app, "publish", "Add a version to the folder that replicas serve");
  Usage graph(publish, a, PublishGraph, "graph", "Publish a graph",
              {"publish graph repository cora edges.csv --features features.npy",
               "publish graph repository cora --keep 3"});
  Usage model(publish, a, PublishModel, "model", "Publish a model",
              {"publish model repository gcn my-model --graph cora"});
  for (Usage* usage : {&graph, &model}) {
    usage->Positional("REPOSITORY", a.repository, "The servers' --repository");
    usage->Number("--keep", a.keep_versions, kPositive, "Then delete all but the last N versions");
  }
  graph.Positional("NAME", a.graph, "The name to serve it under");
  CLI::Option* file = graph.Text("FILE", a.file, "", "As for graph load; without it, the server's");
  graph.OptionsNeed(file, [&] { graph.GraphFile(); });
  model.Positional("NAME", a.model, "The name to serve it under");
  model.Text("DIR", a.file, "", "As for model load; without it, the server's");
  model.Text("--graph", a.graph, "GRAPH", "Bind it to this graph");
}

void AddLoadTest(CLI::App& app, Arguments& a) {
  LoadTestArguments& test = a.load_test;
  Usage usage(app, a, LoadTest, "load-test", "Measure throughput and latency under load",
              {"load-test cora --model gcn --clients 64",
               "load-test cora --model gcn --rate 20000 --updates 0.01 --duration 60",
               "load-test cora --width 128", "load-test gcn:cora --open-inference 2708"});
  usage.Graph();
  usage.Text("--model", a.model, "MODEL", "Query random nodes; without it, send SpMMs");
  usage.Number("--clients", test.clients, kPositive, "Calls in flight (16; with --rate, 256)");
  usage.Number("--connections", test.connections, kPositive, "To each server, shared by them (8)");
  usage.Number("--rate", test.rate, kPositive, "Start N calls a second, answered or not");
  usage.Number("--duration", test.seconds, kPositive, "Seconds to measure (10)");
  usage.Number("--requests", test.requests, kPositive, "Stop after N calls");
  usage.Number("--warmup", test.warmup_seconds, kNotNegative, "Seconds to run before that (0)");
  usage.Number("--nodes-per-query", test.nodes_per_query, kPositive, "(1)");
  usage.Flag("--no-cache", a.forward.no_cache, "Compute every answer afresh");
  usage.Number("--width", test.width, kPositive, "Of an SpMM's X (32)");
  usage.Number("--updates", test.update_share, kShare,
               "The share of calls that add edges. The test then runs on a copy of the graph");
  usage.Number("--edges-per-update", test.edges_per_update, kPositive, "(10)");
  usage.Number("--seed", test.seed, kNotNegative, "Of the random choices (0)");
  usage
      .Number("--open-inference", test.open_inference_nodes, kPositive,
              "Ask any Open Inference Protocol server for ids below N. GRAPH then names its model")
      ->excludes("--model", "--width", "--updates");
}

void RequireAlternatives(const Arguments& a) {
  const UpdateArguments& update = a.update;
  if (a.command == GraphUpdate &&
      (update.add_nodes + update.add_edges + update.remove_edges + update.set_features).empty()) {
    throw CLI::RequiredError("--add-edges, --remove-edges, --set-features or --add-nodes");
  }
  if (a.command == Recommend && (a.nodes.list + a.nodes.file).empty()) {
    throw CLI::RequiredError("--nodes or --nodes-file");
  }
}

// One line on what is wrong, with the nearest command or option if one was mistyped.
std::string Complaint(CLI::App& root, const CLI::ParseError& error) {
  CLI::App* app = &root;
  std::string path = root.get_name();
  while (!app->get_subcommands().empty()) {
    app = app->get_subcommands().front();
    absl::StrAppend(&path, " ", app->get_name());
  }
  const std::string see_help = absl::StrCat("See ", path, " --help");
  const std::vector<std::string> extras = root.remaining(/*recurse=*/true);
  if (extras.empty()) return absl::StrCat(error.what(), ". ", see_help);

  std::vector<std::string> known;
  for (const CLI::Option* option : app->get_options()) {
    for (const std::string& name : option->get_lnames()) known.push_back("--" + name);
  }
  for (const CLI::App* child : app->get_subcommands(nullptr)) known.push_back(child->get_name());
  const std::string word = extras.front().substr(0, extras.front().find('='));
  const std::string unexpected = absl::StrCat("unexpected \"", word, "\". ");
  const CLI::Option* nodes = app->get_option_no_throw("--nodes");
  if (nodes != nullptr && !nodes->empty() && !word.starts_with('-')) {
    return unexpected + "--nodes takes ids with commas between";
  }
  const std::optional<std::string> nearest = Nearest(word, known);
  if (!nearest) return unexpected + see_help;
  // A word that is known here came before its command: `tilegraph load graph`.
  return absl::StrCat(unexpected, "Did you mean ", nearest == word ? path + " " : "", *nearest,
                      "?");
}

}  // namespace

std::variant<Arguments, int> Parse(int argc, char** argv) {
  Arguments a;
  CLI::App app("Sparse products and GNN inference on the graphs that a tilegraph-server holds.",
               "tilegraph");
  app.fallthrough()->require_subcommand(1);
  app.get_formatter()->enable_footer_formatting(false);
  app.get_formatter()->enable_default_flag_values(false);
  app.get_formatter()->column_width(36);
  app.get_formatter()->right_column_width(64);
  app.set_version_flag("--version", "tilegraph " TILEGRAPH_VERSION);
  app.option_defaults()->group("Connection");
  AddConnectionOptions(app, a);
  app.option_defaults()->group("OPTIONS");

  Usage(app, a, Status, "status", "Show the server; exits 0 if it is ready", {"status --wait 60"})
      .Number("--wait", a.wait_seconds, kNotNegative, "Wait up to N seconds for that");
  AddGraphCommands(app, a);
  AddModelCommands(app, a);
  AddAlgebraCommands(app, a);
  AddPublishCommands(app, a);
  AddLoadTest(app, a);
  app.footer(
      "Examples:\n"
      "  tilegraph graph load cora edges.csv --features features.npy\n"
      "  tilegraph model load gcn my-model\n"
      "  tilegraph infer gcn cora --nodes 3,17\n"
      "  tilegraph infer --help");

  if (argc == 1) {
    std::cerr << app.help();
    return kWrongUsage;
  }
  try {
    app.parse(argc, argv);
    RequireAlternatives(a);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    PrintError(Complaint(app, error));
    return kWrongUsage;
  }
  return a;
}

}  // namespace tilegraph::cli
