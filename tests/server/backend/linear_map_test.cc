#include "server/backend/linear_map.h"

#include <ATen/Context.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randn.h>

#include <array>
#include <cmath>

#include "common/status.h"
#include "server/backend/sparse_matrix.h"
#include "tests/server/support/on_every_device.h"
#include "tests/support/status.h"

namespace tilegraph::backend {
namespace {

using kernels::Activation;
using kernels::DType;

// A few roundings of a float32 sum, and one of the result in the others.
constexpr std::pair<DType, double> kBounds[] = {
    {DType::kFloat32, 1.5e-6}, {DType::kFloat16, 3e-4}, {DType::kBFloat16, 2.4e-3}};

class LinearMapTest : public DeviceTest {
 protected:
  LinearMapTest() { at::manual_seed(7); }

  // From and to host memory.
  static absl::StatusOr<at::Tensor> Apply(Device& device, const at::Tensor& x,
                                          const at::Tensor& weight, LinearTerms terms = {}) {
    at::Tensor y;
    TG_RETURN_IF_ERROR(device.Run([&]() -> absl::Status {
      for (at::Tensor* term : {&terms.bias, &terms.addend}) {
        if (term->defined()) *term = device.ToDevice(term->clone());
      }
      TG_ASSIGN_OR_RETURN(const DType type, KernelType(x.scalar_type()));
      TG_ASSIGN_OR_RETURN(const auto map,
                          LinearMap::Prepare(device, device.ToDevice(weight), type));
      TG_ASSIGN_OR_RETURN(y, map.Apply(device.ToDevice(x), terms));
      y = device.ToHost(y).to(at::kDouble);
      return absl::OkStatus();
    }));
    return y;
  }

  static at::Tensor InFloat64(const at::Tensor& x, const at::Tensor& weight) {
    return x.to(at::kDouble).mm(weight.to(at::kDouble).t());
  }

  static double Error(const at::Tensor& y, const at::Tensor& expected) {
    return y.sub(expected).norm().div(expected.norm()).item<double>();
  }
};
ON_EVERY_DEVICE(LinearMapTest);

TEST_P(LinearMapTest, MatchesFloat64WithEachTerm) {
  const std::array<int64_t, 3> shapes[] = {{301, 1, 1},    {1, 7, 300},      {33, 128, 128},
                                           {130, 100, 47}, {257, 602, 22},   {97, 47, 112},
                                           {200, 8, 164},  {95, 1433, 16},   {70, 330, 130},
                                           {40'000, 5, 3}, {35'000, 150, 97}};
  for (int terms_used = 0; const auto& [type, bound] : kBounds) {
    for (const auto& [rows, inputs, outputs] : shapes) {
      SCOPED_TRACE(absl::StrCat(NameOf(type), " ", rows, "x", inputs, "x", outputs));
      const at::Tensor x = at::randn({rows, inputs}).to(TorchType(type));
      const at::Tensor weight = at::randn({outputs, inputs}).div(std::sqrt(inputs));
      at::Tensor expected = InFloat64(x, weight);
      LinearTerms terms;
      ++terms_used;
      if (terms_used % 2 == 0) expected.add_(terms.bias = at::randn(outputs));
      if (terms_used % 3 != 0) {
        expected.add_(terms.addend = at::randn({rows, outputs}).to(TorchType(type)));
        terms.may_overwrite_addend = terms_used % 3 == 1;
      }
      if (terms_used % 5 < 2) {
        terms.activation = Activation::kRelu;
        expected.relu_();
      }
      ASSERT_OK_AND_ASSIGN(const at::Tensor y, Apply(device(), x, weight, terms));
      EXPECT_LE(Error(y, expected), bound);
      EXPECT_TRUE(y.equal(*Apply(device(), x, weight, terms)));
    }
  }
}

TEST_P(LinearMapTest, KeepsItsAccuracyInLongSumsOfOneSignAtAnyScale) {
  const at::Tensor weight = at::rand({24, 2000});
  for (const double scale : {1e-25, 1.0, 1e33}) {
    const at::Tensor x = at::rand({40, 2000}).mul(scale);
    EXPECT_LE(Error(*Apply(device(), x, weight), InFloat64(x, weight)), kBounds[0].second) << scale;
  }
}

TEST_P(LinearMapTest, KeepsInfAndNanAsTheyAreAndInTheirRows) {
  const at::Tensor weight = at::randn({20, 21});
  for (const auto& [type, bound] : kBounds) {
    const at::Tensor x = at::randn({40, 21}).to(TorchType(type));
    x[3][0] = INFINITY;
    x[9][20] = -INFINITY;
    x[39][1] = NAN;
    ASSERT_OK_AND_ASSIGN(const at::Tensor y,
                         Apply(device(), x, weight, {.activation = Activation::kRelu}));
    EXPECT_TRUE(y.allclose(InFloat64(x, weight).relu(), 0.01, 0.01, /*equal_nan=*/true));
  }
}

TEST_P(LinearMapTest, GoesThroughCublasBeforeAmpere) {
  if (!device().gpu()) GTEST_SKIP() << "the CPU always has its kernel";
  ASSERT_OK_AND_ASSIGN(const auto older,
                       Device::Open(GetParam(), {.family = kernels::Family::kTuring}));
  const at::Tensor weight = at::randn({9, 30}), bias = at::randn(9);
  for (const auto& [type, bound] : {std::pair(at::kFloat, 1e-5), {at::kHalf, 1e-3}}) {
    const at::Tensor x = at::randn({50, 30}).to(type), addend = at::randn({50, 9}).to(type);
    const at::Tensor plain = InFloat64(x, weight), biased = plain.add(bias);
    const std::pair<LinearTerms, at::Tensor> cases[] = {
        {{}, plain},
        {{.bias = bias}, biased},
        {{.bias = bias, .activation = Activation::kRelu}, biased.relu()},
        {{.addend = addend, .may_overwrite_addend = true}, plain.add(addend)},
        {{bias, addend, false, Activation::kRelu}, biased.add(addend).relu()}};
    for (const auto& [terms, expected] : cases) {
      EXPECT_LE(Error(*Apply(*older[0], x, weight, terms), expected), bound);
    }
  }
}

TEST_P(LinearMapTest, TakesNoRows) {
  EXPECT_EQ(Apply(device(), at::randn({0, 5}), at::randn({3, 5}))->sizes(),
            at::IntArrayRef({0, 3}));
}

}  // namespace
}  // namespace tilegraph::backend
