#include "tests/server/store/disk_faults.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <string>

namespace tilegraph {
namespace {

struct Plan {
  std::string folder;
  int healthy = 0, failing = 0, error = 0;
  std::atomic<int> calls = 0;
} plan;
std::atomic<bool> armed = false;

bool Fails(const std::string& path) {
  if (!armed || !path.starts_with(plan.folder)) return false;
  const int call = plan.calls++ - plan.healthy;
  return call >= 0 && call < plan.failing;
}

bool Fails(int file) {
  std::error_code ignored;
  return armed &&
         Fails(std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(file), ignored));
}

int Fail() {
  errno = plan.error;
  return -1;
}

}  // namespace

DiskFaults::DiskFaults(const std::filesystem::path& folder, int healthy, int failing, int error) {
  plan.folder = std::filesystem::weakly_canonical(folder);
  plan.healthy = healthy;
  plan.failing = failing;
  plan.error = error;
  plan.calls = 0;
  armed = true;
}

DiskFaults::~DiskFaults() { armed = false; }

bool DiskFaults::struck() const { return plan.calls > plan.healthy; }

}  // namespace tilegraph

using tilegraph::Fail;
using tilegraph::Fails;

extern "C" {

ssize_t write(int file, const void* data, size_t size) {
  const bool fails = Fails(file);
  const ssize_t written = syscall(SYS_write, file, data, fails ? size / 2 : size);
  return fails ? Fail() : written;
}

ssize_t pwrite(int file, const void* data, size_t size, off_t offset) {
  const bool fails = Fails(file);
  const ssize_t written = syscall(SYS_pwrite64, file, data, fails ? size / 2 : size, offset);
  return fails ? Fail() : written;
}

ssize_t pwrite64(int file, const void* data, size_t size, off64_t offset) {
  return pwrite(file, data, size, offset);
}

int fsync(int file) { return Fails(file) ? Fail() : syscall(SYS_fsync, file); }
int fdatasync(int file) { return Fails(file) ? Fail() : syscall(SYS_fdatasync, file); }

int rename(const char* from, const char* to) noexcept {
  return Fails(to) ? Fail() : renameat(AT_FDCWD, from, AT_FDCWD, to);
}
}
