#include "tests/server/support/on_every_device.h"

#include <map>

#include "kernels/find_gpus.h"
#include "tests/support/status.h"

namespace tilegraph {

std::vector<std::string> DeviceSpecs() {
  // An unusable GPU is listed, so that its tests fail and say why.
  if (kernels::CountGpus().value_or(1) == 0) return {"cpu"};
  return {"cpu", "cuda:0"};
}

std::string DeviceLabel(const testing::TestParamInfo<std::string>& info) {
  return info.param.substr(0, info.param.find(':'));
}

backend::Device& DeviceTest::device() const {
  // Never destroyed: CUDA may be gone by the time that static objects are.
  static auto& devices = *new std::map<std::string, std::unique_ptr<backend::Device>>;
  std::unique_ptr<backend::Device>& device = devices[GetParam()];
  if (!device) device = std::move(backend::Device::Open(GetParam()).value().front());
  return *device;
}

void DeviceTest::OnDevice(absl::FunctionRef<void()> body) const {
  ASSERT_OK(device().Run([&] {
    body();
    return absl::OkStatus();
  }));
}

base::Reservation DeviceTest::AllBut(int64_t bytes) const {
  base::MemoryBudget& memory = device().memory();
  return memory.Reserve(memory.available() - bytes, "the rest").value();
}

}  // namespace tilegraph
