#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/status.h"
#include "formats/arrays/safetensors.h"
#include "server/model/summary.h"

namespace at {
class Tensor;
}  // namespace at

// A model as a checked list of steps. docs/models.md describes the format.
namespace tilegraph::model {

class Call;
using Compute = std::function<absl::StatusOr<at::Tensor>(Call&)>;

struct Input {
  int step = 0;
  bool message = false;   // it travels along the edges, so it is needed one hop further out
  bool last_use = false;  // no later step reads it
};

struct Step {
  std::string place;  // for errors
  std::vector<Input> inputs;
  int64_t width = 0;
  bool per_graph = false;  // its rows are graphs, not nodes
  int hops = 0;            // the most message passes between it and the output
  Compute compute;
};

// A position in Program::weights; empty for an optional weight that is left out.
using WeightId = std::optional<int>;

struct Program {
  Summary summary;
  std::vector<formats::Array> weights;  // float32
  std::set<int> linear_weights;         // those that are the matrix of a linear map
  std::vector<Step> steps;              // each reads earlier ones; the last is the output
  int64_t peak_width = 0;               // the most values per node that are alive at once
};

absl::StatusOr<Program> ParseProgram(std::string_view description, std::string_view weights,
                                     const Limits& limits);

// Hands an operation the fields of one step of model.json. It keeps the first fault and goes on
// with harmless values, so a definition needs no error handling. A field or an input that the
// definition did not ask for is a fault too.
class StepReader {
 public:
  static constexpr int64_t kAny = -1;

  // `weight_named` looks a weight up, adding it to the program on first use.
  using WeightLookup = std::function<absl::StatusOr<int>(const std::string& name)>;
  StepReader(const nlohmann::json& fields, Program& program, const WeightLookup& weight_named);

  Summary& summary() { return program_.summary; }

  // Each takes the step's next input and returns its width.
  int64_t Input();
  int64_t Message();
  bool HasInput() const { return taken_ < std::ssize(step_.inputs); }

  // The step turns rows of nodes into rows of graphs, or back.
  void MakesRowsOf(bool graphs);

  bool Flag(const char* field);  // false if left out
  double Number(const char* field, double otherwise);
  int64_t Integer(const char* field, int64_t least, int64_t most);
  // The position of the field's value among `choices`; 0 if it is left out.
  int Choice(const char* field, std::span<const std::string_view> choices);
  int Choice(const char* field, std::initializer_list<std::string_view> choices) {
    return Choice(field, std::span(choices));
  }

  WeightId Weight(const char* field, std::initializer_list<int64_t> shape);
  WeightId OptionalWeight(const char* field, std::initializer_list<int64_t> shape);
  WeightId LinearWeight(const char* field, int64_t inputs);  // [outputs, inputs]
  int64_t SizeOf(WeightId weight, int dimension) const;
  std::span<const float> ValuesOf(WeightId weight) const;

  template <typename... Pieces>
  void Require(bool condition, const Pieces&... otherwise) {
    if (!condition) status_.Update(Invalid(otherwise...));
  }

  // Runs the definition of the step's operation.
  absl::StatusOr<Step> Read() &&;

 private:
  const nlohmann::json* Find(const char* field);
  std::string Text(const char* field);

  const nlohmann::json& fields_;
  Program& program_;
  const WeightLookup& weight_named_;
  Step step_;
  int taken_ = 0;
  std::set<std::string_view> asked_;
  absl::Status status_;
};

struct Operation {
  int64_t width;
  Compute compute;
};

struct Definition {
  std::string_view name;
  Operation (*define)(StepReader&);
};

std::span<const Definition> RowOperations();    // those that treat each row by itself
std::span<const Definition> GraphOperations();  // those that read the graph or mix rows

}  // namespace tilegraph::model
