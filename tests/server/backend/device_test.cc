#include "server/backend/device.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include <numeric>

#include "absl/time/clock.h"
#include "tests/server/support/on_every_device.h"
#include "tests/support/status.h"

namespace tilegraph::backend {
namespace {

using enum absl::StatusCode;

class DeviceRunTest : public DeviceTest {
 protected:
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

TEST_P(DeviceRunTest, TransfersOfAnySizeComeBackUnchanged) {
  ASSERT_OK(device().Run([&] {
    std::vector<std::vector<int32_t>> sent;
    std::vector<at::Tensor> uploaded;
    for (const int64_t size : {0, 1, 300'001, 524'288, 7, 2'000'003, 5}) {
      std::vector<int32_t>& values = sent.emplace_back(size);
      std::iota(values.begin(), values.end(), size);
      uploaded.push_back(device().Upload(values.data(), {size}, at::kInt));
    }
    for (size_t i = 0; i < sent.size(); ++i) {
      const at::Tensor back = device().ToHost(uploaded[i]);
      EXPECT_TRUE(std::equal(sent[i].begin(), sent[i].end(), back.const_data_ptr<int32_t>())) << i;
    }
    return absl::OkStatus();
  }));
}

TEST_P(DeviceRunTest, FetchedBytesStayWhileMoreAreFetchedThanIsPinned) {
  std::vector<int32_t> values(6'000'003);
  std::iota(values.begin(), values.end(), 0);
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), 4 * values.size());
  ASSERT_OK(device().Run([&] {
    const at::Tensor tensor = device().Upload(values.data(), std::ssize(values), at::kInt);
    const auto* first = static_cast<const char*>(tensor.const_data_ptr());
    const std::vector<size_t> offsets = {bytes.size(), bytes.size() - 5, 0, 1, 2, 3};
    std::vector<absl::Cord> fetched(offsets.size());
    std::ranges::transform(offsets, fetched.begin(), [&](size_t offset) {
      return device().Fetch(first + offset, bytes.size() - offset);
    });
    const at::Tensor back = device().ToHost(device().ToDevice(device().ToHost(tensor)));
    EXPECT_TRUE(
        std::ranges::equal(values, std::span(back.const_data_ptr<int32_t>(), back.numel())));
    for (size_t i = 0; i < offsets.size(); ++i) {
      EXPECT_TRUE(fetched[i] == bytes.substr(offsets[i])) << i;
    }
    return absl::OkStatus();
  }));
}

TEST_P(DeviceRunTest, ProductsKeepAllOfFloat32) {
  ASSERT_OK(device().Run([&] {
    const auto options = at::dtype(at::kFloat).device(device().torch_device());
    const at::Tensor a = at::empty({256, 256}, options).fill_(1 + 0x1p-13);  // 1 in TF32
    const at::Tensor ones = at::empty({256, 256}, options).fill_(1);
    EXPECT_EQ(a.mm(ones).min().item<float>(), 256 + 0x1p-5);
    return absl::OkStatus();
  }));
}

TEST_P(DeviceRunTest, RunningOutOfMemoryFailsOnlyThatRun) {
  const auto allocate = [&](size_t bytes) {
    return device().Run([&] {
      EXPECT_EQ(reinterpret_cast<uintptr_t>(device().context().allocate(bytes).get()) % 256, 0);
      return absl::OkStatus();
    });
  };
  EXPECT_THAT(allocate(size_t{1} << 50), FailsWith(kResourceExhausted, "memory"));
  EXPECT_OK(allocate(1000));
}

TEST_P(DeviceRunTest, NestedRunsShareAStreamAndAreTimed) {
  absl::Duration elapsed;
  const absl::Status status = device().Run([&] {
    const CUstream_st* outer = device().context().stream;
    return device().Run(
        [&] {
          EXPECT_EQ(device().context().stream, outer);
          device().context().allocate(1);
          absl::SleepFor(absl::Milliseconds(20));
          return absl::AbortedError("inner");
        },
        {.elapsed = &elapsed});
  });
  EXPECT_THAT(status, FailsWith(kAborted, "inner"));
  EXPECT_GT(elapsed, absl::ZeroDuration());
}

TEST_P(DeviceRunTest, AStuckDeviceEndsTheProcess) {
  const auto hang = [&] {
    const auto devices = Device::Open(GetParam(), {.stuck_after = absl::Milliseconds(100)}).value();
    return devices[0]->Run([] {
      absl::SleepFor(absl::Seconds(5));
      return absl::OkStatus();
    });
  };
  EXPECT_EXIT(hang().IgnoreError(), testing::ExitedWithCode(kDeviceFaultExitCode), "stuck");
}

TEST_P(DeviceRunTest, AFatalCudaErrorEndsTheProcess) {
  if (GetParam() == "cpu") GTEST_SKIP() << "only a GPU has a context to poison";
  const auto index_out_of_range = [&] {
    const int64_t index = 1'000'000;
    const at::Tensor indices = device().Upload(&index, {1}, at::kLong);
    indices.index_select(0, indices);
    return absl::OkStatus();
  };
  EXPECT_EXIT(device().Run(index_out_of_range).IgnoreError(),
              testing::ExitedWithCode(kDeviceFaultExitCode), "cuda:0 is beyond use");
}

ON_EVERY_DEVICE(DeviceRunTest);

TEST(OpenDevicesTest, SeveralDevicesSplitOneMemory) {
  ASSERT_OK_AND_ASSIGN(const auto whole, Device::Open("cpu"));
  ASSERT_OK_AND_ASSIGN(const auto halves, Device::Open("cpu:0,1"));
  ASSERT_EQ(halves.size(), 2);
  EXPECT_EQ(halves[1]->name(), "cpu:1");
  EXPECT_EQ(halves[1]->memory().capacity(), whole[0]->memory().capacity() / 2);
}

TEST(OpenDevicesTest, RefusesWhatItCannotOpen) {
  for (const char* spec : {"", "gpu", "cuda:", "cuda:0,x", "cuda:-1"}) {
    EXPECT_THAT(Device::Open(spec), FailsWith(kInvalidArgument, "is not a device"));
  }
  EXPECT_FALSE(Device::Open("cuda:99").ok());
}

}  // namespace
}  // namespace tilegraph::backend
