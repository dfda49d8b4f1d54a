#include "server/model/program.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "server/base/limits.h"

namespace tilegraph::model {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kFormat = "tilegraph-model";
constexpr int kVersion = 1;
constexpr int kMaxNesting = 8;

absl::StatusOr<Json> ParseDescription(std::string_view text) {
  // Copying and printing JSON recurse, so deep nesting is dropped as it is read.
  const auto shallow = [](int depth, Json::parse_event_t, Json&) { return depth < kMaxNesting; };
  Json root = Json::parse(text, shallow);
  if (!root.is_object() || root.value("format", Json()) != kFormat) {
    return Invalid("this is not a model that tilegraph.export wrote: its format is not ", kFormat);
  }
  if (const Json& version = root.at("version"); version != kVersion) {
    return Invalid("the format has version ", base::Quoted(version.dump()),
                   ", and this release reads version ", kVersion, "; upgrade the server");
  }
  return root;
}

// Works back from the output: how far out each result is needed, and when it can be freed.
absl::Status Schedule(Program& program) {
  std::vector<Step>& steps = program.steps;
  std::vector<bool> used(steps.size());
  used.back() = true;
  int64_t alive = steps.back().width;
  for (int i = std::ssize(steps) - 1; i >= 0; --i) {
    Step& step = steps[i];
    if (!used[i]) return Invalid(step.place, ": nothing uses its result");
    program.summary.hops = std::max(program.summary.hops, step.hops);
    int64_t widest = step.width;
    for (auto input = step.inputs.rbegin(); input != step.inputs.rend(); ++input) {
      Step& source = steps[input->step];
      source.hops = std::max(source.hops, step.hops + (input->message ? 1 : 0));
      input->last_use = !used[input->step];
      used[input->step] = true;
      if (input->last_use) alive += source.width;
      widest = std::max(widest, source.width);
    }
    // An operation may hold a padded or converted copy of an operand, and of its result.
    program.peak_width = std::max(program.peak_width, alive + widest + step.width);
    alive -= step.width;
  }
  return absl::OkStatus();
}

absl::StatusOr<Program> ReadProgram(std::string_view description,
                                    const formats::NamedArrays& arrays, const Limits& limits) {
  TG_ASSIGN_OR_RETURN(const Json root, ParseDescription(description));
  Program program;
  Summary& summary = program.summary;
  root.at("name").get_to(summary.name);
  root.at("layers").get_to(summary.layers);
  const Json& input_width = root.at("input_width");
  if (!input_width.is_number_integer() || input_width < 0 || input_width > limits.width) {
    return Invalid("input_width is ", base::Quoted(input_width.dump()), ", not from 0 to ",
                   limits.width);
  }
  input_width.get_to(summary.input_width);
  const auto& steps = root.at("steps").get_ref<const Json::array_t&>();
  if (steps.empty() || std::ssize(steps) > limits.steps) {
    return Invalid("there are ", steps.size(), " steps; the limit is 1 to ", limits.steps);
  }

  std::map<std::string, int> ids;
  const StepReader::WeightLookup weight_named =
      [&](const std::string& name) -> absl::StatusOr<int> {
    if (const auto known = ids.find(name); known != ids.end()) return known->second;
    const auto found = arrays.find(name);
    if (found == arrays.end()) {
      return Invalid("the weight ", base::Quoted(name), " is missing from weights.safetensors");
    }
    TG_ASSIGN_OR_RETURN(std::vector<float> values, formats::ToVector<float>(found->second));
    summary.weight_bytes += std::ssize(values) * sizeof(float);
    program.weights.push_back(formats::Array::Of(std::move(values), found->second.shape));
    return ids[name] = std::ssize(program.weights) - 1;
  };
  for (const Json& fields : steps) {
    TG_ASSIGN_OR_RETURN(Step step, StepReader(fields, program, weight_named).Read());
    if (step.width < 1 || step.width > limits.width) {
      return Invalid(step.place, ": its width is ", step.width, "; the limit is 1 to ",
                     limits.width);
    }
    program.steps.push_back(std::move(step));
  }
  TG_RETURN_IF_ERROR(Schedule(program));
  if (summary.hops > limits.hops) {
    return Invalid("messages travel ", summary.hops, " hops; the limit is ", limits.hops);
  }
  summary.output_width = program.steps.back().width;
  summary.pooled = program.steps.back().per_graph;
  return program;
}

}  // namespace

absl::StatusOr<Program> ParseProgram(std::string_view description, std::string_view weights,
                                     const Limits& limits) {
  if (std::ssize(description) > limits.description_bytes) {
    return Invalid("model.json has ", description.size(), " bytes; the limit is ",
                   limits.description_bytes);
  }
  if (std::ssize(weights) > limits.weight_bytes) {
    return Invalid("weights.safetensors has ", weights.size(), " bytes; the limit is ",
                   limits.weight_bytes);
  }
  const auto arrays = formats::ParseSafetensors(formats::Bytes(nullptr, weights));
  if (!arrays.ok()) return Within("weights.safetensors", arrays.status());
  try {
    absl::StatusOr<Program> program = ReadProgram(description, *arrays, limits);
    if (!program.ok()) return Within("model.json", program.status());
    return program;
  } catch (const Json::exception& error) {
    return Invalid("model.json: ", base::Quoted(error.what()));
  }
}

StepReader::StepReader(const Json& fields, Program& program, const WeightLookup& weight_named)
    : fields_(fields), program_(program), weight_named_(weight_named) {}

absl::StatusOr<Step> StepReader::Read() && {
  const std::string name = Text("op"), source = Text("source");
  step_.place = absl::StrCat("step ", program_.steps.size(), " (", base::Quoted(name),
                             source.empty() ? "" : " in " + base::Quoted(source), ")");
  if (const Json* inputs = Find("inputs")) {
    for (const Json& input : *inputs) {
      if (!input.is_number_integer() || input < 0 || input >= program_.steps.size()) {
        return Invalid(step_.place, ": the input ", base::Quoted(input.dump()),
                       " is not an earlier step");
      }
      const bool per_graph = program_.steps[input.get<int>()].per_graph;
      Require(step_.inputs.empty() || per_graph == step_.per_graph,
              "it mixes rows of nodes with rows of graphs");
      step_.per_graph = per_graph;
      step_.inputs.push_back({.step = input.get<int>()});
    }
  }
  for (const auto definitions : {RowOperations(), GraphOperations()}) {
    const auto found = std::ranges::find(definitions, name, &Definition::name);
    if (found == definitions.end()) continue;
    Operation operation = found->define(*this);
    step_.width = operation.width;
    step_.compute = std::move(operation.compute);
  }
  Require(static_cast<bool>(step_.compute), "this release has no such operation");
  Require(!HasInput(), "it takes ", taken_, " inputs, not ", step_.inputs.size());
  for (const auto& field : fields_.items()) {
    Require(asked_.contains(field.key()), "this release has no option ", base::Quoted(field.key()));
  }
  if (!status_.ok()) return Within(step_.place, status_);
  return std::move(step_);
}

int64_t StepReader::Input() {
  Require(HasInput(), "it needs more than ", step_.inputs.size(), " inputs");
  return HasInput() ? program_.steps[step_.inputs[taken_++].step].width : 1;
}

int64_t StepReader::Message() {
  Require(!step_.per_graph, "it passes messages between rows that are graphs");
  if (HasInput()) step_.inputs[taken_].message = true;
  return Input();
}

void StepReader::MakesRowsOf(bool graphs) {
  Require(step_.per_graph != graphs, "its input already has a row per ", graphs ? "graph" : "node");
  step_.per_graph = graphs;
  summary().node_local = false;
}

const Json* StepReader::Find(const char* field) {
  asked_.insert(field);
  const auto found = fields_.find(field);
  return found == fields_.end() ? nullptr : &*found;
}

std::string StepReader::Text(const char* field) {
  const Json* value = Find(field);
  Require(value == nullptr || value->is_string(), field, " is not text");
  return value != nullptr && value->is_string() ? value->get<std::string>() : "";
}

bool StepReader::Flag(const char* field) {
  const Json* value = Find(field);
  Require(value == nullptr || value->is_boolean(), field, " is neither true nor false");
  return value != nullptr && value->is_boolean() && value->get<bool>();
}

double StepReader::Number(const char* field, double otherwise) {
  const Json* value = Find(field);
  Require(value == nullptr || value->is_number(), field, " is not a number");
  return value != nullptr && value->is_number() ? value->get<double>() : otherwise;
}

int64_t StepReader::Integer(const char* field, int64_t least, int64_t most) {
  const Json* value = Find(field);
  const bool fits =
      value != nullptr && value->is_number_integer() && *value >= least && *value <= most;
  Require(fits, field, " is ", value != nullptr ? base::Quoted(value->dump()) : "missing",
          ", and must be an integer from ", least, " to ", most);
  return fits ? value->get<int64_t>() : least;
}

int StepReader::Choice(const char* field, std::span<const std::string_view> choices) {
  if (Find(field) == nullptr) return 0;
  const std::string value = Text(field);
  const auto found = std::ranges::find(choices, value);
  Require(found != choices.end(), field, " is ", base::Quoted(value), ", not one of ",
          absl::StrJoin(choices, ", "));
  return found == choices.end() ? 0 : found - choices.begin();
}

WeightId StepReader::Weight(const char* field, std::initializer_list<int64_t> shape) {
  Require(Find(field) != nullptr, field, " is missing");
  return OptionalWeight(field, shape);
}

WeightId StepReader::OptionalWeight(const char* field, std::initializer_list<int64_t> shape) {
  if (Find(field) == nullptr) return std::nullopt;
  const std::string name = Text(field);
  const absl::StatusOr<int> id = weight_named_(name);
  status_.Update(id.status());
  if (!id.ok()) return std::nullopt;
  const std::vector<int64_t>& found = program_.weights[*id].shape;
  const bool fits = std::ranges::equal(found, shape, [](int64_t size, int64_t wanted) {
    return wanted == kAny ? size > 0 && size <= INT32_MAX : size == wanted;
  });
  const auto spell = [](std::string* text, int64_t size) {
    absl::StrAppend(text, size == kAny ? "any" : absl::StrCat(size));
  };
  Require(fits, "the weight ", base::Quoted(name), " has shape ", formats::ShapeText(found),
          ", not [", absl::StrJoin(shape, ", ", spell), "]");
  return fits ? WeightId(*id) : std::nullopt;
}

WeightId StepReader::LinearWeight(const char* field, int64_t inputs) {
  const WeightId weight = Weight(field, {kAny, inputs});
  if (weight) program_.linear_weights.insert(*weight);
  return weight;
}

std::span<const float> StepReader::ValuesOf(WeightId weight) const {
  return weight ? program_.weights[*weight].elements<float>() : std::span<const float>();
}

int64_t StepReader::SizeOf(WeightId weight, int dimension) const {
  return weight ? program_.weights[*weight].shape[dimension] : 1;
}

}  // namespace tilegraph::model
