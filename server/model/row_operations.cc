#include <ATen/ops/addcmul.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/log_sigmoid.h>
#include <ATen/ops/mish.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "server/model/call.h"

namespace tilegraph::model {
namespace {

using at::Tensor;

// Its inputs are x and, optionally, an addend.
Operation Linear(StepReader& step) {
  const WeightId weight = step.LinearWeight("weight", step.Input());
  const int64_t width = step.SizeOf(weight, 0);
  const WeightId bias = step.OptionalWeight("bias", {width});
  const kernels::Activation activation = ReadActivation(step);
  if (step.HasInput()) step.Require(step.Input() == width, "the addend is not ", width, " wide");
  return {width, [=](Call& call) {
            backend::LinearTerms terms{.bias = call.ExactWeight(bias), .activation = activation};
            if (call.inputs.size() == 2) {
              terms.may_overwrite_addend = call.MayOverwrite(1);
              terms.addend = call.inputs[1];
            }
            return call.pass.weights.linear_maps.at(*weight).Apply(call.inputs[0], terms);
          }};
}

// x·scale + shift
Operation Affine(StepReader& step) {
  const int64_t width = step.Input();
  const WeightId scale = step.Weight("scale", {width}), shift = step.Weight("shift", {width});
  return {width, [=](Call& call) {
            return at::addcmul(call.Weight(shift), call.inputs[0], call.Weight(scale));
          }};
}

template <auto kFunction>
Operation Unary(StepReader& step) {
  return {step.Input(), [](Call& call) { return std::invoke(kFunction, call.inputs[0]); }};
}

// Takes `count` inputs, and returns the widest. One of width 1 goes with every column.
int64_t BroadcastInputs(StepReader& step, int count) {
  int64_t width = 1;
  for (int i = 0; i < count; ++i) {
    const int64_t next = step.Input();
    step.Require(width == next || width == 1 || next == 1, "its inputs are ", width, " and ", next,
                 " wide");
    width = std::max(width, next);
  }
  return width;
}

template <auto kFunction>
Operation Binary(StepReader& step) {
  return {BroadcastInputs(step, 2),
          [](Call& call) { return std::invoke(kFunction, call.inputs[0], call.inputs[1]); }};
}

Tensor Add(const Tensor& a, const Tensor& b) { return a.add(b); }
Tensor Subtract(const Tensor& a, const Tensor& b) { return a.sub(b); }
Tensor Multiply(const Tensor& a, const Tensor& b) { return a.mul(b); }
Tensor Divide(const Tensor& a, const Tensor& b) { return a.div(b); }
Tensor Less(const Tensor& a, const Tensor& b) { return a.lt(b).to(a.scalar_type()); }
Tensor Equal(const Tensor& a, const Tensor& b) { return a.eq(b).to(a.scalar_type()); }
Tensor Softmax(const Tensor& x) { return x.softmax(1); }
Tensor LogSoftmax(const Tensor& x) { return x.log_softmax(1); }

Operation Where(StepReader& step) {
  return {BroadcastInputs(step, 3), [](Call& call) {
            return at::where(call.inputs[0].ne(0), call.inputs[1], call.inputs[2]);
          }};
}

Operation LeakyRelu(StepReader& step) {
  const double slope = step.Number("slope", 0);
  return {step.Input(), [=](Call& call) { return at::leaky_relu(call.inputs[0], slope); }};
}

// Also SELU and CELU.
Operation Elu(StepReader& step) {
  const double alpha = step.Number("alpha", 1), scale = step.Number("scale", 1);
  const double input_scale = step.Number("input_scale", 1);
  return {step.Input(),
          [=](Call& call) { return at::elu(call.inputs[0], alpha, scale, input_scale); }};
}

Operation Gelu(StepReader& step) {
  const char* approximate = step.Flag("tanh") ? "tanh" : "none";
  return {step.Input(), [=](Call& call) { return at::gelu(call.inputs[0], approximate); }};
}

Operation Softplus(StepReader& step) {
  const double beta = step.Number("beta", 1), threshold = step.Number("threshold", 20);
  return {step.Input(), [=](Call& call) { return at::softplus(call.inputs[0], beta, threshold); }};
}

Operation Clamp(StepReader& step) {
  const double low = step.Number("min", -INFINITY), high = step.Number("max", INFINITY);
  return {step.Input(), [=](Call& call) { return call.inputs[0].clamp(low, high); }};
}

Operation Power(StepReader& step) {
  const double exponent = step.Number("exponent", 1);
  return {step.Input(), [=](Call& call) { return call.inputs[0].pow(exponent); }};
}

Operation LayerNorm(StepReader& step) {
  const int64_t width = step.Input();
  const WeightId scale = step.OptionalWeight("scale", {width});
  const WeightId shift = step.OptionalWeight("shift", {width});
  const double eps = step.Number("eps", 0);
  return {width, [=](Call& call) {
            return at::layer_norm(call.inputs[0], width, call.Weight(scale), call.Weight(shift),
                                  eps);
          }};
}

// In float32, because 16 bits cannot hold the usual eps.
Operation Normalize(StepReader& step) {
  const double p = step.Number("p", 2), eps = step.Number("eps", 0);
  return {step.Input(), [=](Call& call) {
            const Tensor& x = call.inputs[0];
            return x.div(at::linalg_vector_norm(x, p, 1, true, at::kFloat).clamp_min_(eps))
                .to(x.scalar_type());
          }};
}

Operation Concatenate(StepReader& step) {
  int64_t width = step.Input();
  while (step.HasInput()) width += step.Input();
  return {width, [](Call& call) { return at::cat(call.inputs, 1); }};
}

Operation Slice(StepReader& step) {
  const int64_t available = step.Input();
  const int64_t start = step.Integer("start", 0, available - 1);
  const int64_t stop = step.Integer("stop", start + 1, available);
  return {stop - start, [=](Call& call) { return call.inputs[0].slice(1, start, stop); }};
}

Operation Take(StepReader& step) {
  const int64_t available = step.Input();
  const WeightId columns = step.Weight("columns", {StepReader::kAny});
  // On a GPU, a column out of range would poison the context.
  const auto exists = [&](float column) { return column >= 0 && column < available; };
  step.Require(std::ranges::all_of(step.ValuesOf(columns), exists),
               "the columns must be from 0 to ", available - 1);
  return {step.SizeOf(columns, 0), [=](Call& call) {
            return call.inputs[0].index_select(1, call.ExactWeight(columns).to(at::kLong));
          }};
}

// Cuts each row into `groups` equal parts, such as heads, and combines them.
Operation Fold(StepReader& step) {
  const int64_t available = step.Input(), groups = step.Integer("groups", 1, available);
  step.Require(available % groups == 0, available, " columns do not make ", groups, " groups");
  const kernels::Reduce reduce = ReadReduce(step);
  return {available / groups, [=](Call& call) {
            const Tensor parts = call.inputs[0].unflatten(1, {groups, available / groups});
            if (reduce == kernels::Reduce::kSum) return parts.sum(1);
            if (reduce == kernels::Reduce::kMean) return parts.mean(1);
            return reduce == kernels::Reduce::kMax ? parts.amax(1) : parts.amin(1);
          }};
}

constexpr auto kDefinitions = std::to_array<Definition>({
    {"linear", Linear},
    {"affine", Affine},
    {"add", Binary<Add>},
    {"subtract", Binary<Subtract>},
    {"multiply", Binary<Multiply>},
    {"divide", Binary<Divide>},
    {"maximum", Binary<&Tensor::maximum>},
    {"minimum", Binary<&Tensor::minimum>},
    {"less", Binary<Less>},
    {"equal", Binary<Equal>},
    {"where", Where},
    {"relu", Unary<&Tensor::relu>},
    {"sigmoid", Unary<&Tensor::sigmoid>},
    {"tanh", Unary<&Tensor::tanh>},
    {"exp", Unary<&Tensor::exp>},
    {"log", Unary<&Tensor::log>},
    {"abs", Unary<&Tensor::abs>},
    {"sign", Unary<&Tensor::sign>},
    {"sin", Unary<&Tensor::sin>},
    {"cos", Unary<&Tensor::cos>},
    {"truncate", Unary<&Tensor::trunc>},
    {"silu", Unary<at::silu>},
    {"mish", Unary<at::mish>},
    {"hardswish", Unary<at::hardswish>},
    {"hardsigmoid", Unary<at::hardsigmoid>},
    {"log_sigmoid", Unary<at::log_sigmoid>},
    {"softmax", Unary<Softmax>},
    {"log_softmax", Unary<LogSoftmax>},
    {"leaky_relu", LeakyRelu},
    {"elu", Elu},
    {"gelu", Gelu},
    {"softplus", Softplus},
    {"clamp", Clamp},
    {"power", Power},
    {"layer_norm", LayerNorm},
    {"normalize", Normalize},
    {"concatenate", Concatenate},
    {"slice", Slice},
    {"take", Take},
    {"fold", Fold},
});

}  // namespace

std::span<const Definition> RowOperations() { return kDefinitions; }

}  // namespace tilegraph::model
