#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/arguments.h"

// The pieces that parse.cc builds commands from, and the options that several of them share.

namespace tilegraph::cli {

// CLI11's own ranges let NaN through, and print their bounds in 309 digits.
inline CLI::Validator Range(const std::string& expected, bool (*holds)(double)) {
  const auto check = [=](const std::string& text) {
    double value = 0;
    const bool fits = absl::SimpleAtod(text, &value) && std::isfinite(value) && holds(value);
    return fits ? "" : absl::StrCat(text, " is not ", expected);
  };
  return {check, ""};
}
inline const CLI::Validator kPositive = Range("a positive number", [](double x) { return x > 0; });
inline const CLI::Validator kNotNegative = Range("0 or more", [](double x) { return x >= 0; });
inline const CLI::Validator kShare =
    Range("from 0 to 1", [](double x) { return x >= 0 && x <= 1; });
inline const CLI::Validator kNotEmpty(
    [](const std::string& text) { return text.empty() ? "the value is empty" : ""; }, "");

inline CLI::Option* OneOf(CLI::Option* option, const std::vector<std::string>& choices) {
  return option->type_name(absl::StrJoin(choices, "|"))
      ->check(CLI::IsMember(choices).description(""));
}

// Under the name of another format, .npy would look like a broken file.
inline std::string CheckOutputName(const std::string& path) {
  const std::string extension =
      absl::AsciiStrToLower(std::filesystem::path(path).extension().string());
  for (const char* other : {".json", ".txt", ".tsv", ".xlsx", ".parquet", ".npz", ".mtx", ".pt",
                            ".safetensors", ".gz"}) {
    if (extension == other) return "results are written as .npy or .csv, not as " + extension;
  }
  return "";
}

// One command under construction.
class Usage {
 public:
  Usage(CLI::App& parent, Arguments& arguments, Command* command, const std::string& name,
        const std::string& summary, const std::vector<std::string>& examples)
      : app_(*parent.add_subcommand(name, summary)), a_(arguments) {
    std::string footer = "Examples:";
    for (const std::string& example : examples) absl::StrAppend(&footer, "\n  tilegraph ", example);
    app_.footer(footer)->callback([&arguments, command] { arguments.command = command; });
    Flag("--json", a_.json, "Print JSON");
  }

  // The unset variable in `--nodes "$NODES"` must not stand for every node.
  CLI::Option* Text(const std::string& flag, std::string& value, const std::string& type,
                    const std::string& help) {
    return app_.add_option(flag, value, help)->type_name(type)->check(kNotEmpty);
  }
  Usage& Positional(const std::string& name, std::string& value, const std::string& help) {
    Text(name, value, "", help)->required();
    return *this;
  }
  CLI::Option* Flag(const std::string& flag, bool& value, const std::string& help) {
    return app_.add_flag(flag, value, help);
  }
  template <typename T>
  CLI::Option* Number(const std::string& flag, T& value, const CLI::Validator& range,
                      const std::string& help) {
    return app_.add_option(flag, value, help)->type_name("N")->check(range);
  }
  CLI::Option* Choice(const std::string& flag, std::string& value,
                      const std::vector<std::string>& choices, const std::string& help) {
    return OneOf(app_.add_option(flag, value, help), choices);
  }

  Usage& Graph() { return Positional("GRAPH", a_.graph, "A resident graph"); }
  Usage& Model() { return Positional("MODEL", a_.model, "A resident model"); }

  Usage& Output() {
    Text("-o,--output", a_.output, "FILE", "Write .npy, or .csv with node ids; - prints the CSV")
        ->check(CheckOutputName);
    return *this;
  }
  Usage& OutputOrKeep() {
    Output();
    Flag("--keep", a_.keep, "Leave the result on the server, and print its @NAME")->excludes("-o");
    return *this;
  }

  Usage& EdgeColumns() {
    formats::EdgeOptions& edges = a_.reading.edges;
    Flag("--undirected", edges.undirected, "Add the reverse edges that are missing");
    const std::string group = "Edge lists (a column is a name, or a number from 1)";
    Text("--source-column", edges.source_column, "COLUMN", "The sources")->group(group);
    Text("--target-column", edges.target_column, "COLUMN", "The targets")->group(group);
    Text("--weight-column", edges.weight_column, "COLUMN", "The weights, or none")->group(group);
    app_.add_flag("--header,!--no-header", edges.header, "Whether the first line names the columns")
        ->group(group);
    return *this;
  }

  Usage& TableColumns() {
    formats::NodeTableOptions& table = a_.reading.features;
    const std::string group = "Features and targets";
    Text("--id-column", table.id_column, "COLUMN", "The node ids, or none")->group(group);
    app_.add_option("--columns", table.columns, "Names, numbers and ranges (2-17) to read")
        ->type_name("LIST")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->group(group);
    app_.add_flag("--table-header,!--no-table-header", table.header, "As --header, for these files")
        ->group(group);
    return *this;
  }

  // How to read the command's edge lists and tables.
  Usage& Reading() {
    const auto comment = [&reading = a_.reading](const std::string& characters) {
      reading.edges.comment = reading.features.comment = characters;
    };
    app_.add_option_function<std::string>("--comment", comment, "What begins a comment, or none")
        ->type_name("CHARS");
    const auto text_ids = [&reading = a_.reading] {
      reading.edges.text_ids = reading.features.text_ids = true;
    };
    app_.add_flag_callback("--text-ids", text_ids, "Ids are text, even if they look like numbers");
    return EdgeColumns().TableColumns();
  }

  Usage& GraphFile() {
    formats::GraphOptions& reading = a_.reading;
    Text("--features", reading.features_path, "FILE", "Node features, one row per node");
    Flag("--bipartite", reading.bipartite, "Users and items, numbered separately");
    const auto rows = [&reading](const std::string& end) {
      reading.rows = end == "sources" ? formats::Rows::kSources : formats::Rows::kTargets;
    };
    OneOf(app_.add_option_function<std::string>("--rows", rows, "What a matrix's rows stand for"),
          {"sources", "targets"});
    app_.add_option("--first-id", reading.first_id, "The id of the node in row 0")->type_name("N");
    Number("--num-nodes", reading.num_nodes, kNotNegative, "Ids are row numbers below N");
    return Reading();
  }

  Usage& Nodes() {
    Text("--nodes", a_.nodes.list, "LIST", "Node ids, with commas between")->join(',');
    Text("--nodes-file", a_.nodes.file, "FILE", "One id a line, a table, or .npy of ids or a mask")
        ->excludes("--nodes");
    return *this;
  }

  Usage& Forward() {
    ForwardArguments& forward = a_.forward;
    Model().Graph();
    Text("--features", forward.features, "FILE", "Features in place of the graph's own, or @NAME");
    Choice("--precision", forward.precision, {"float32", "float16", "bfloat16"},
           "The type to compute in");
    Flag("--no-cache", forward.no_cache, "Compute afresh");
    Choice("--route", forward.route, {"auto", "whole-graph", "neighborhood"},
           "How to compute what is not cached");
    Text("--extra-nodes", forward.extra_nodes, "FILE", "What if: new nodes, with their features");
    Text("--extra-edges", forward.extra_edges, "FILE", "What if: new edges");
    return Reading();
  }

  // The options that `add` adds are refused without `needed`, rather than ignored.
  void OptionsNeed(CLI::Option* needed, const std::function<void()>& add) {
    const std::vector<CLI::Option*> before = app_.get_options();
    add();
    for (CLI::Option* option : app_.get_options()) {
      if (std::ranges::count(before, option) == 0) option->needs(needed);
    }
  }

 private:
  CLI::App& app_;
  Arguments& a_;
};

}  // namespace tilegraph::cli
