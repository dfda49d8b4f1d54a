#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <random>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "bench/spmm/rig.h"
#include "common/status.h"
#include "formats/csv_writer.h"
#include "formats/graph.h"
#include "kernels/find_gpus.h"

namespace tilegraph::bench {
namespace {

using kernels::DType;

constexpr double kFloorBytesPerMicrosecond = 3e6;  // an H100's memory

struct Options {
  std::vector<std::string> files;
  std::vector<int32_t> widths = {128};
  std::vector<DType> types = {DType::kFloat32, DType::kFloat16};
  std::string csv;
  bool cpu = false;
  std::string family;
  bool random_weights = false;
};

// Weights are scaled to at most 1, which keeps float16 results in range.
absl::StatusOr<kernels::Csr> ReadMatrix(const std::string& path, bool random_weights) {
  TG_ASSIGN_OR_RETURN(const formats::Graph graph, formats::ReadGraph(path));
  const formats::Matrix& m = graph.matrix;
  kernels::Values values;
  if (random_weights) {
    std::minstd_rand random(m.entries());
    std::uniform_real_distribution<float> uniform;
    std::ranges::generate(values.emplace<std::vector<float>>(m.entries()),
                          [&] { return uniform(random); });
  } else if (m.values && m.entries() > 0) {
    TG_ASSIGN_OR_RETURN(std::vector<float> weights, formats::ToVector<float>(*m.values));
    const auto [low, high] = std::ranges::minmax(weights);
    for (float& weight : weights) weight /= std::max({1.F, -low, high});
    values = std::move(weights);
  }
  const auto build =
      m.compressed() ? kernels::CsrFromCompressed<int32_t> : kernels::CsrFromCoordinates<int32_t>;
  return build(m.rows, m.cols, m.compressed() ? m.offsets : m.row_indices, m.columns,
               std::move(values), nullptr);
}

absl::Status RunFile(const std::string& path, const Options& options,
                     const std::optional<kernels::Gpu>& gpu, Rig& rig, std::ostream& csv) {
  TG_ASSIGN_OR_RETURN(kernels::Csr read, ReadMatrix(path, options.random_weights));
  const auto matrix = std::make_shared<const kernels::Csr>(std::move(read));
  const absl::Time start = absl::Now();
  TG_ASSIGN_OR_RETURN(const auto prepared, kernels::Prepare(matrix, gpu, {}, rig.context()));
  const double prepare_ms = absl::ToDoubleMilliseconds(absl::Now() - start);
  const double memory_ratio = 1.0 * prepared->stats().device_bytes / matrix->bytes();
  const std::string name = std::filesystem::path(path).stem();
  for (const DType type : options.types) {
    for (const int32_t width : options.widths) {
      TG_ASSIGN_OR_RETURN(const Measurement result, rig.Measure(matrix, *prepared, type, width));
      const double dense_bytes = (1.0 * matrix->rows + matrix->cols) * width * SizeOf(type);
      const std::string_view kernel = prepared->KernelFor({.type = type, .width = width});
      const auto on_gpu = [&](double time) { return gpu ? absl::StrFormat("%.1f", time) : ""; };
      const std::string peer = on_gpu(result.cusparse_us.value_or(0));
      absl::PrintF("%-20s %-9s %5d %10.1f %12s %9.1e %10.1f  %s\n", name, NameOf(type), width,
                   result.time_us, peer, result.rel_error, prepare_ms, kernel);
      csv << absl::StrFormat("%s,%s,%d,%.1f,%s,%.1e,%.1f,%s,%s,%d,%.2f\n", formats::CsvField(name),
                             NameOf(type), width, result.time_us, peer, result.rel_error,
                             prepare_ms,
                             on_gpu((dense_bytes + matrix->bytes()) / kFloorBytesPerMicrosecond),
                             kernel, matrix->entries(), memory_ratio)
          << std::flush;
    }
  }
  return absl::OkStatus();
}

absl::Status Run(const Options& options) {
  std::optional<kernels::Gpu> gpu;
  std::unique_ptr<Rig> rig = MakeCpuRig();
  TG_ASSIGN_OR_RETURN(const int gpus, options.cpu ? 0 : kernels::CountGpus());
  if (gpus > 0) {
    std::optional<kernels::Family> family;
    if (!options.family.empty()) {
      TG_ASSIGN_OR_RETURN(family, kernels::ParseFamily(options.family));
    }
    TG_ASSIGN_OR_RETURN(gpu, kernels::OpenGpu(0, family));
#if TILEGRAPH_CUDA
    rig = MakeGpuRig(*gpu);
#endif
  }
  std::ofstream csv(options.csv);
  csv << "graph,dtype,width,time_us,cusparse_us,rel_error,prepare_ms,floor_us,kernel,entries,"
         "memory_over_csr\n";
  if (!csv) return Invalid("cannot write ", options.csv);
  absl::PrintF("On %s\n%-20s %-9s %5s %10s %12s %9s %10s  %s\n", gpu ? gpu->name : "the CPU",
               "graph", "dtype", "width", "time_us", "cusparse_us", "rel_error", "prepare_ms",
               "kernel");
  for (const std::string& path : options.files) {
    TG_RETURN_IF_ERROR(RunFile(path, options, gpu, *rig, csv));
  }
  return csv ? absl::OkStatus() : Invalid("cannot write ", options.csv);
}

void Describe(CLI::App& spmm, Options& options) {
  std::map<std::string, DType> types;
  for (const DType type : {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
    types.emplace(NameOf(type), type);
  }
  spmm.add_option("files", options.files, "Graphs, in any format that `graph load` reads")
      ->required();
  spmm.add_option("--widths", options.widths, "Widths of X (128)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::PositiveNumber);
  spmm.add_option("--dtypes", options.types, "Types of X (float32,float16)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(CLI::CheckedTransformer(types));
  spmm.add_option("--csv", options.csv = "/dev/null", "Where to write the results");
  spmm.add_flag("--cpu", options.cpu, "Time the CPU kernel even if there is a GPU");
  spmm.add_option("--kernel-family", options.family, "volta, turing, ampere or hopper");
  spmm.add_flag("--random-weights", options.random_weights, "Give the entries weights from 0 to 1");
}

}  // namespace
}  // namespace tilegraph::bench

int main(int argc, char** argv) {
  CLI::App app("Times tilegraph's kernels.");
  tilegraph::bench::Options options;
  Describe(*app.require_subcommand()->add_subcommand("spmm", "Time A·X, beside cuSPARSE on a GPU"),
           options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const absl::Status status = Run(options);
  if (!status.ok()) std::cerr << "tilegraph-bench: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
