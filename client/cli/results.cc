#include "client/cli/results.h"

#include <algorithm>
#include <complex>
#include <nlohmann/json.hpp>
#include <numeric>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "client/cli/text.h"
#include "common/status.h"
#include "formats/arrays/file.h"
#include "formats/arrays/npy.h"
#include "formats/csv_writer.h"
#include "formats/tables/text.h"

namespace tilegraph::cli {
namespace {

using formats::Array;
using formats::NodeIds;
using Complex = std::complex<double>;

constexpr int64_t kTableRows = 10;
constexpr int64_t kTableRowsOfChosenNodes = 200;
constexpr int64_t kTableColumns = 8;

bool WritesCsv(const Arguments& arguments) {
  return arguments.output == "-" || absl::EndsWithIgnoreCase(arguments.output, ".csv");
}

absl::Status WriteText(const std::string& path,
                       absl::FunctionRef<absl::Status(std::ostream&)> write) {
  return path == "-" ? write(Out()) : formats::WriteFile(path, write);
}

int64_t RowsOf(const Array& values) { return values.shape.empty() ? 0 : values.shape[0]; }

// The outputs of a model that pools belong to no node.
bool IsPooled(const Arguments& arguments, const client::Result& result) {
  return !arguments.model.empty() && !result.nodes.given();
}

std::string RowHeading(const Arguments& arguments, const client::Result& result) {
  if (IsPooled(arguments, result)) return "graph";
  return result.nodes.item_ids && !result.nodes.ids ? "item" : "node";
}

// Users and items are numbered separately, so in one list they need telling apart.
std::optional<NodeIds> RowIds(const Arguments& arguments, const client::Result& result) {
  if (IsPooled(arguments, result)) return std::vector{arguments.graph};
  const auto& [users, items] = result.nodes;
  if (!users || !items) return users ? users : items;
  std::vector<std::string> ids;
  ids.reserve(formats::CountOf(*users) + formats::CountOf(*items));
  for (int64_t i = 0; i < formats::CountOf(*users); ++i) {
    ids.push_back("user " + formats::IdText(*users, i));
  }
  for (int64_t i = 0; i < formats::CountOf(*items); ++i) {
    ids.push_back("item " + formats::IdText(*items, i));
  }
  return ids;
}

Json IdsJson(const NodeIds& ids) {
  return std::visit([](const auto& list) { return Json(list); }, ids);
}

// A complex number is [real, imaginary].
absl::StatusOr<Json> ValuesJson(const Array& array) {
  TG_ASSIGN_OR_RETURN(const std::vector<Complex> values, formats::ToVector<Complex>(array));
  const auto number = [&](const Complex& value) {
    return IsComplex(array.dtype) ? Json{value.real(), value.imag()} : Json(value.real());
  };
  Json rows = Json::array();
  auto next = values.begin();
  for (int64_t row = 0; row < RowsOf(array); ++row) {
    Json cells = Json::array();
    for (int64_t i = 0; i < array.size() / RowsOf(array); ++i) cells += number(*next++);
    rows += std::move(array.shape.size() == 1 ? cells[0] : cells);
  }
  return rows;
}

std::string Rounded(const Complex& value, formats::DType type) {
  return IsComplex(type) ? absl::StrFormat("%.4g%+.4gj", value.real(), value.imag())
                         : absl::StrFormat("%.5g", value.real());
}

// The rows that a table shows.
absl::StatusOr<std::vector<Complex>> Head(const Arguments& arguments, const Array& values) {
  const int64_t most = arguments.nodes.list.empty() ? kTableRows : kTableRowsOfChosenNodes;
  std::vector<int32_t> rows(std::min(most, RowsOf(values)));
  std::iota(rows.begin(), rows.end(), 0);
  return formats::ToVector<Complex>(formats::TakeRows(values, rows));
}

// Prints what follows the values, or stands for them once they are in a file or on the server.
void PrintSummary(const Arguments& arguments, const client::Result& result, Json json = {}) {
  const Array& values = result.values;
  if (arguments.json && arguments.output != "-") {
    if (result.kept) {
      json["tensor"] = "@" + result.kept->name;
    } else {
      json["shape"] = values.shape;
      json["dtype"] = NameOf(values.dtype);
    }
    if (!result.trace.device().empty()) json["trace"] = ToJson(result.trace);
    PrintJson(json);
  } else if (result.kept) {
    Out() << '@' << result.kept->name << '\n';
  } else if (arguments.output != "-") {
    if (!arguments.output.empty()) Out() << Printable(arguments.output) << ": ";
    Out() << NameOf(values.dtype) << ' ' << formats::ShapeText(values.shape);
    Out() << (result.trace.device().empty() ? "" : "; " + TraceLine(result.trace)) << '\n';
  }
}

absl::Status PrintRows(const Arguments& arguments, const client::Result& result) {
  const Array& values = result.values;
  TG_ASSIGN_OR_RETURN(const std::vector<Complex> head, Head(arguments, values));
  if (head.empty()) return absl::OkStatus();
  const std::optional<NodeIds> ids = RowIds(arguments, result);
  const int64_t width = values.size() / RowsOf(values);
  const int64_t columns = std::min(width, kTableColumns);
  const bool with_argmax = !arguments.model.empty() && width > 1;

  Table table = {{RowHeading(arguments, result)}};
  if (with_argmax) table[0].emplace_back("argmax");
  for (int64_t i = 0; i < columns; ++i) table[0].push_back(absl::StrCat("y", i));
  if (columns < width) table[0].emplace_back("...");
  for (int64_t row = 0; row < std::ssize(head) / width; ++row) {
    const auto cells = std::span(head).subspan(row * width, width);
    std::vector<std::string>& line = table.emplace_back();
    line.push_back(ids ? formats::IdText(*ids, row) : absl::StrCat(row));
    if (with_argmax) {
      const auto largest = std::ranges::max_element(cells, {}, [](Complex z) { return z.real(); });
      line.push_back(absl::StrCat(largest - cells.begin()));
    }
    for (const Complex& cell : cells.first(columns)) line.push_back(Rounded(cell, values.dtype));
  }
  if (std::ssize(head) < values.size()) table.push_back({"..."});
  PrintTable(table);
  return absl::OkStatus();
}

absl::Status WritePairs(std::ostream& out, const client::Edges& pairs, const Array& scores) {
  TG_ASSIGN_OR_RETURN(const std::vector<double> values, formats::ToVector<double>(scores));
  formats::WriteLines(out, std::ssize(values), /*fields=*/3, [&](int64_t i, std::string& text) {
    formats::AppendCsvId(text, pairs.sources, i);
    formats::AppendCsvId(text += ',', pairs.targets, i);
    if (scores.dtype == formats::DType::kFloat64) {
      formats::AppendNumber(text += ',', values[i]);
    } else {
      formats::AppendNumber(text += ',', static_cast<float>(values[i]));  // in fewer digits
    }
  });
  return absl::OkStatus();
}

std::string SizeText(const v1::GraphInfo& graph) {
  const int64_t rows = graph.rows(), cols = graph.cols(), entries = graph.entries();
  if (graph.bipartite()) return absl::StrCat(rows, " users, ", cols, " items, ", entries, " edges");
  if (rows == cols) return absl::StrCat(rows, " nodes, ", entries, " edges");
  return absl::StrCat(rows, " × ", cols, ", ", entries, " entries");
}

}  // namespace

bool ShowsNodes(const Arguments& arguments) {
  return !arguments.keep && (arguments.output.empty() || WritesCsv(arguments));
}

Json IdJson(const NodeIds& ids, int64_t index) {
  return std::visit([&](const auto& list) { return Json(list[index]); }, ids);
}

std::string TraceLine(const v1::Trace& trace) {
  const std::string how = trace.cached()           ? ", from the cache"
                          : trace.kernel().empty() ? ""
                                                   : ", kernel " + trace.kernel();
  return absl::StrFormat("%s%s; queue %.2f ms, transfer %.2f ms, compute %.2f ms", trace.device(),
                         how, trace.queue_ms(), trace.transfer_ms(), trace.compute_ms());
}

std::string GraphLine(const v1::GraphInfo& graph) {
  return absl::StrCat(Printable(graph.name()), ": version ", graph.version(), " on ",
                      graph.device(), ", ", SizeText(graph));
}

void PrintDropped(const Arguments& arguments, const std::string& name) {
  if (arguments.json) return PrintJson({{"dropped", name}});
  Out() << "dropped " << Printable(name) << '\n';
}

absl::Status SaveRows(const Arguments& arguments, const client::Result& result) {
  if (!WritesCsv(arguments)) return formats::WriteNpy(arguments.output, result.values);
  return WriteText(arguments.output, [&](std::ostream& out) {
    return formats::WriteCsv(out, RowIds(arguments, result), result.values,
                             RowHeading(arguments, result));
  });
}

absl::Status EmitRows(const Arguments& arguments, const client::Result& result) {
  Json json = Json::object();
  if (!arguments.output.empty()) {
    TG_RETURN_IF_ERROR(SaveRows(arguments, result));
  } else if (!result.kept && arguments.json) {
    if (result.nodes.ids) json["nodes"] = IdsJson(*result.nodes.ids);
    if (result.nodes.item_ids) json["items"] = IdsJson(*result.nodes.item_ids);
    TG_ASSIGN_OR_RETURN(json["values"], ValuesJson(result.values));
  } else if (!result.kept) {
    TG_RETURN_IF_ERROR(PrintRows(arguments, result));
  }
  PrintSummary(arguments, result, std::move(json));
  return absl::OkStatus();
}

absl::Status EmitPairs(const Arguments& arguments, const std::optional<client::Edges>& pairs,
                       const client::Result& scores, std::string_view first,
                       std::string_view second) {
  if (!ShowsNodes(arguments)) return EmitRows(arguments, scores);
  Json json = Json::object();
  if (WritesCsv(arguments)) {
    TG_RETURN_IF_ERROR(WriteText(arguments.output, [&](std::ostream& out) {
      out << first << ',' << second << ",score\n";
      return WritePairs(out, *pairs, scores.values);
    }));
  } else if (arguments.json) {
    json["sources"] = IdsJson(pairs->sources);
    json["targets"] = IdsJson(pairs->targets);
    TG_ASSIGN_OR_RETURN(json["scores"], ValuesJson(scores.values));
  } else {
    TG_ASSIGN_OR_RETURN(const std::vector<Complex> head, Head(arguments, scores.values));
    Table table = {{std::string(first), std::string(second), "score"}};
    for (int64_t i = 0; i < std::ssize(head); ++i) {
      table.push_back({formats::IdText(pairs->sources, i), formats::IdText(pairs->targets, i),
                       Rounded(head[i], scores.values.dtype)});
    }
    if (std::ssize(head) < scores.values.size()) table.push_back({"..."});
    PrintTable(table);
  }
  PrintSummary(arguments, scores, std::move(json));
  return absl::OkStatus();
}

}  // namespace tilegraph::cli
