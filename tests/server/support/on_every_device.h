#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "server/backend/device.h"

// Runs a suite derived from DeviceTest on the CPU and, if there is one, on the first GPU:
//
//   class SpmmTest : public DeviceTest {};
//   TEST_P(SpmmTest, Adds) { ASSERT_OK(device().Run(...)); }
//   ON_EVERY_DEVICE(SpmmTest);
#define ON_EVERY_DEVICE(suite)                                                         \
  INSTANTIATE_TEST_SUITE_P(On, suite, ::testing::ValuesIn(::tilegraph::DeviceSpecs()), \
                           ::tilegraph::DeviceLabel)

namespace tilegraph {

// "cpu", and "cuda:0" on a machine with a GPU, usable or not.
std::vector<std::string> DeviceSpecs();

std::string DeviceLabel(const testing::TestParamInfo<std::string>& info);

// The parameter is the device's spec, for tests that open their own.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  // Shared by all the tests of the program.
  backend::Device& device() const;

  // Device::Run for a body that makes its own assertions.
  void OnDevice(absl::FunctionRef<void()> body) const;
  // Takes the device's free memory, but for these bytes.
  base::Reservation AllBut(int64_t bytes) const;
};

}  // namespace tilegraph
