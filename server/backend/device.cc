#include "server/backend/device.h"

#include <ATen/Context.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <numeric>

#include "absl/log/log.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/status.h"
#include "kernels/find_gpus.h"
#include "server/backend/host_memory.h"
#include "server/backend/stream.h"

namespace tilegraph::backend {
namespace {

using Clock = std::chrono::steady_clock;

// What a GPU needs beyond its budget, mostly for cuBLAS's workspaces.
constexpr int64_t kLibraryBytes = int64_t{2} << 30;

struct Selection {
  bool cuda = false;
  std::vector<int> ordinals;
};

absl::StatusOr<Selection> Select(std::string_view spec) {
  if (spec == "cpu") return Selection{false, {0}};
  if (spec == "auto") {
    TG_ASSIGN_OR_RETURN(const int gpus, kernels::CountGpus());
    Selection all{gpus > 0, std::vector<int>(std::max(gpus, 1))};
    std::iota(all.ordinals.begin(), all.ordinals.end(), 0);
    return all;
  }
  absl::Status malformed =
      Invalid("\"", spec, "\" is not a device: use auto, cpu, cuda:0 or a list such as cuda:0,1");
  Selection listed{absl::ConsumePrefix(&spec, "cuda:")};
  if (!listed.cuda && !absl::ConsumePrefix(&spec, "cpu:")) return malformed;
  for (std::string_view text : absl::StrSplit(spec, ',')) {
    int ordinal = 0;
    if (!absl::SimpleAtoi(text, &ordinal) || ordinal < 0) return malformed;
    listed.ordinals.push_back(ordinal);
  }
  return listed;
}

std::string NameOf(const Selection& selection, size_t index) {
  const std::vector<int>& ordinals = selection.ordinals;
  if (!selection.cuda && ordinals.size() == 1) return "cpu";
  const auto repeats = std::count(ordinals.begin(), ordinals.begin() + index, ordinals[index]);
  return absl::StrCat(selection.cuda ? "cuda:" : "cpu:", ordinals[index],
                      repeats > 0 ? absl::StrCat(".", repeats) : "");
}

// TF32 products and half-precision partial sums are outside the error bounds.
void RequireFullPrecision() {
  at::globalContext().setAllowTF32CuBLAS(false);
  at::globalContext().setAllowFP16ReductionCuBLAS(false);
  at::globalContext().setAllowBF16ReductionCuBLAS(false);
}

}  // namespace

absl::Status Catching(absl::FunctionRef<absl::Status()> work) {
  try {
    return work();
  } catch (const c10::Error& error) {
    const std::string_view message = error.what_without_backtrace();
    // The CPU allocator and the CUDA runtime report exhaustion without a type of its own.
    const bool exhausted = dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
                           absl::StrContains(message, "can't allocate memory") ||
                           absl::StrContains(message, "out of memory");
    return exhausted ? absl::ResourceExhaustedError(message) : absl::InternalError(message);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of host memory");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

// A stream in the hands of one thread.
struct Device::Lease {
  const Device* device;
  std::vector<std::string>* kernels;
  std::unique_ptr<Stream> stream;
  std::atomic<Clock::time_point> progressed = Clock::now();
};

thread_local Device::Lease* Device::current_lease_ = nullptr;

absl::StatusOr<std::vector<std::unique_ptr<Device>>> Device::Open(std::string_view spec,
                                                                  const DeviceOptions& options) {
  TG_ASSIGN_OR_RETURN(const Selection selection, Select(spec));
  ReuseHostMemory();
  RequireFullPrecision();
  std::vector<std::unique_ptr<Device>> devices;
  for (const int ordinal : selection.ordinals) {
    std::optional<kernels::Gpu> gpu;
    int64_t budget = base::HostMemoryBytes() / 10 * 6 / std::ssize(selection.ordinals);
    if (selection.cuda) {
      TG_ASSIGN_OR_RETURN(gpu, kernels::OpenGpu(ordinal, options.family));
      TG_RETURN_IF_ERROR(
          Within(gpu->name, Catching([&] {
                   at::globalContext().lazyInitDevice(c10::kCUDA);
                   const int64_t sharers = std::ranges::count(selection.ordinals, ordinal);
                   budget = options.memory_bytes.value_or(FreeBytes(*gpu) / 10 * 9 / sharers);
                   // Freed blocks stay in libtorch's cache, which would otherwise grow to fill the
                   // card.
                   CapAllocator(*gpu, options.memory_bytes
                                          ? static_cast<double>(budget) * sharers + kLibraryBytes
                                          : gpu->memory_bytes);
                   return absl::OkStatus();
                 })));
    }
    const absl::Duration stuck_after =
        options.stuck_after.value_or(gpu ? absl::Minutes(5) : absl::InfiniteDuration());
    devices.emplace_back(new Device(NameOf(selection, devices.size()), std::move(gpu),
                                    options.memory_bytes.value_or(budget), stuck_after));
  }
  return devices;
}

Device::Device(std::string name, std::optional<kernels::Gpu> gpu, int64_t memory_bytes,
               absl::Duration stuck_after)
    : name_(std::move(name)),
      gpu_(std::move(gpu)),
      memory_(name_, memory_bytes),
      watchdog_(&Device::Watch, this, stuck_after) {}

Device::~Device() {
  {
    absl::MutexLock lock(mutex_);
    closing_ = true;
  }
  watchdog_.join();
}

c10::Device Device::torch_device() const {
  return gpu_ ? c10::Device(c10::kCUDA, static_cast<c10::DeviceIndex>(gpu_->ordinal))
              : c10::Device(c10::kCPU);
}

absl::Status Device::Run(absl::FunctionRef<absl::Status()> work, const RunOptions& options) {
  if (current_lease_ != nullptr && current_lease_->device == this) {
    return RunOn(*current_lease_, work, options.elapsed);
  }
  Lease lease{this, options.kernels};
  {
    absl::MutexLock lock(mutex_);
    if (auto& idle = idle_streams_[options.urgent]; !idle.empty()) {
      lease.stream = std::move(idle.back());
      idle.pop_back();
    }
    leases_.push_back(&lease);
  }
  Lease* const outer = std::exchange(current_lease_, &lease);
  absl::Status status = Catching([&] {
    if (!lease.stream) lease.stream = Stream::Create(gpu_, options.urgent);
    return RunOn(lease, work, options.elapsed);
  });
  current_lease_ = outer;
  if (!lease.stream && !absl::IsResourceExhausted(status)) Die(status.message());

  absl::MutexLock lock(mutex_);
  std::erase(leases_, &lease);
  if (lease.stream) idle_streams_[options.urgent].push_back(std::move(lease.stream));
  return status;
}

absl::Status Device::RunOn(Lease& lease, absl::FunctionRef<absl::Status()> work,
                           absl::Duration* elapsed) {
  const absl::Status status = Catching([&] {
    const at::AutoDispatchBelowADInplaceOrView no_autograd;
    absl::Status result;
    lease.stream->Enqueue([&] { result = work(); }, elapsed);
    return result;
  });
  const absl::Status finished = Catching([&] {
    lease.stream->Finish();
    return absl::OkStatus();
  });
  if (!finished.ok()) Die(finished.message());
  lease.progressed = Clock::now();
  return status;
}

Device::Lease& Device::CurrentLease() const {
  TORCH_CHECK(current_lease_ != nullptr && current_lease_->device == this, name_,
              " was used outside Device::Run");
  return *current_lease_;
}

void Device::NoteKernel(std::string_view name) const {
  std::vector<std::string>* noted = CurrentLease().kernels;
  if (noted != nullptr && std::ranges::count(*noted, name) == 0) noted->emplace_back(name);
}

kernels::Context Device::context() const {
  return {CurrentLease().stream->handle(), [device = torch_device()](size_t bytes) {
            // libtorch aligns to 512 bytes on a GPU, but to 64 on the CPU.
            constexpr size_t kAlignment = 256;
            size_t space = bytes + (device.is_cpu() ? kAlignment : 0);
            auto block = std::make_shared<at::Tensor>(
                at::empty({std::max<int64_t>(space, 1)}, at::dtype(at::kByte).device(device)));
            void* start = block->mutable_data_ptr();
            return std::shared_ptr<void>(block, std::align(kAlignment, bytes, start, space));
          }};
}

void Device::CopyIn(void* device, const void* host, size_t bytes) const {
  if (bytes > 0) CurrentLease().stream->CopyIn(device, host, bytes);
}

void Device::CopyOut(void* host, const void* device, size_t bytes) const {
  if (bytes > 0) CurrentLease().stream->CopyOut(host, device, bytes);
}

void Device::Deliver(void* device, const absl::Cord& bytes) const {
  CurrentLease().stream->Deliver(device, bytes);
}

absl::Cord Device::Fetch(const void* device, size_t bytes) const {
  return CurrentLease().stream->Fetch(device, bytes);
}

at::Tensor Device::Upload(const void* host, c10::IntArrayRef shape, c10::ScalarType type) const {
  at::Tensor tensor = at::empty(shape, at::dtype(type).device(torch_device()));
  CopyIn(tensor.mutable_data_ptr(), host, tensor.nbytes());
  return tensor;
}

at::Tensor Device::ToDevice(const at::Tensor& tensor) const {
  at::Tensor dense = tensor.contiguous();
  if (dense.device() == torch_device()) return dense;
  if (!dense.is_cpu()) return dense.to(torch_device());
  return Upload(dense.const_data_ptr(), dense.sizes(), dense.scalar_type());
}

at::Tensor Device::ToHost(const at::Tensor& tensor) const {
  at::Tensor dense = tensor.contiguous();
  if (dense.is_cpu()) return dense;
  at::Tensor host = at::empty(dense.sizes(), at::dtype(dense.scalar_type()));
  CopyOut(host.mutable_data_ptr(), dense.const_data_ptr(), dense.nbytes());
  return host;
}

void Device::Watch(absl::Duration stuck_after) {
  absl::MutexLock lock(mutex_);
  while (!mutex_.AwaitWithTimeout(absl::Condition(&closing_), stuck_after / 10)) {
    for (const Lease* lease : leases_) {
      if (absl::FromChrono(Clock::now() - lease->progressed.load()) > stuck_after) {
        Die(absl::StrCat("stuck: no progress in ", absl::FormatDuration(stuck_after)));
      }
    }
  }
}

void Device::Die(std::string_view cause) const {
  LOG(ERROR) << name_ << " is beyond use, so the server exits: " << cause;
  // Destructors would wait for the device. What was acknowledged is on disk already.
  std::_Exit(kDeviceFaultExitCode);
}

}  // namespace tilegraph::backend
