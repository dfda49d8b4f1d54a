#include "formats/arrays/file.h"

#include <sys/stat.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "common/parallel.h"
#include "formats/arrays/within.h"

namespace tilegraph::formats {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kBlockBytes = 8 << 20;
constexpr size_t kMaxZlibStep = 1 << 30;  // zlib counts in 32 bits

bool IsGzip(std::string_view bytes) { return bytes.starts_with("\x1f\x8b"); }

// Calls `fill` on the unused part of a growing buffer, until it adds nothing.
absl::StatusOr<Bytes> Collect(size_t expected_size,
                              absl::FunctionRef<absl::StatusOr<size_t>(std::span<char>)> fill) {
  char* data = nullptr;
  Bytes buffer = Bytes::Allocate(expected_size + 4096, data);
  for (size_t size = 0;;) {
    if (size == buffer.size()) {
      const Bytes full = std::exchange(buffer, Bytes::Allocate(2 * size, data));
      std::memcpy(data, full.data(), size);
    }
    TG_ASSIGN_OR_RETURN(const size_t added, fill({data + size, buffer.size() - size}));
    if (added == 0) return buffer.Slice(0, size);
    size += added;
  }
}

// Not mmap, which would turn a file that is cut short meanwhile into a crash.
absl::StatusOr<Bytes> ReadInBlocks(int descriptor, int64_t size) {
  char* data = nullptr;
  Bytes contents = Bytes::Allocate(size, data);
  std::atomic<int> error = 0;
  ParallelFor(size, kBlockBytes, [&](int64_t at, int64_t end) {
    while (at < end && error == 0) {
      const ssize_t count = pread(descriptor, data + at, end - at, at);
      if (count > 0) at += count;
      if (count == 0) error = ENODATA;
      if (count < 0 && errno != EINTR) error = errno;
    }
  });
  if (error != 0) return absl::ErrnoToStatus(error, "cannot read");
  return contents;
}

absl::StatusOr<Bytes> Gunzip(std::string_view input) {
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + 16) != Z_OK) return absl::InternalError("zlib failed");
  const absl::Cleanup end = [&] { inflateEnd(&stream); };
  bool finished = false;
  return Collect(4 * input.size(), [&](std::span<char> room) -> absl::StatusOr<size_t> {
    const uInt capacity = std::min(room.size(), kMaxZlibStep);
    stream.next_out = reinterpret_cast<Bytef*>(room.data());
    stream.avail_out = capacity;
    while (!finished && stream.avail_out == capacity) {
      stream.next_in = reinterpret_cast<const Bytef*>(input.data());
      stream.avail_in = std::min(input.size(), kMaxZlibStep);
      const int code = inflate(&stream, Z_NO_FLUSH);
      input.remove_prefix(reinterpret_cast<const char*>(stream.next_in) - input.data());
      if (code == Z_STREAM_END) {
        finished = input.find_first_not_of('\0') == input.npos;  // else another member follows
        inflateReset(&stream);
      } else if (code != Z_OK) {
        return Invalid("broken gzip stream: ", stream.msg ? stream.msg : "it is cut short");
      }
    }
    return capacity - stream.avail_out;
  });
}

absl::Status WriteDirectly(const fs::path& path,
                           absl::FunctionRef<absl::Status(std::ostream&)> write) {
  std::ofstream out(path, std::ios::binary | std::ios::app);
  if (out) TG_RETURN_IF_ERROR(write(out));
  if (out) out.close();
  return out ? absl::OkStatus() : absl::ErrnoToStatus(errno != 0 ? errno : EIO, "cannot write");
}

}  // namespace

absl::StatusOr<Bytes> ReadFile(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return absl::ErrnoToStatus(errno, path);
  const absl::Cleanup close = [file] { std::fclose(file); };
  struct stat info{};
  if (fstat(fileno(file), &info) != 0) return absl::ErrnoToStatus(errno, path);

  const auto read_stream = [&](std::span<char> room) -> absl::StatusOr<size_t> {
    const size_t count = std::fread(room.data(), 1, room.size(), file);
    if (std::ferror(file)) return absl::ErrnoToStatus(errno, path);
    return count;
  };
  TG_ASSIGN_OR_RETURN(Bytes contents, info.st_size > kBlockBytes && S_ISREG(info.st_mode)
                                          ? Within(path, ReadInBlocks(fileno(file), info.st_size))
                                          : Collect(info.st_size, read_stream));
  return IsGzip(contents.view()) ? Within(path, Gunzip(contents.view())) : contents;
}

absl::Status WriteFile(const std::string& path,
                       absl::FunctionRef<absl::Status(std::ostream&)> write) {
  std::error_code error;
  const fs::file_status earlier = fs::status(path, error);
  if (path.starts_with("/dev/std") || fs::is_other(earlier)) {
    return Within(path, WriteDirectly(path, write));
  }

  const fs::path target = fs::weakly_canonical(path, error);  // a link stays a link
  if (error) return absl::ErrnoToStatus(error.value(), path);
  const fs::path draft = absl::StrCat(target.string(), ".", std::random_device()(), ".partial");
  const absl::Cleanup discard = [&] { fs::remove(draft, error); };
  TG_RETURN_IF_ERROR(Within(path, WriteDirectly(draft, write)));
  if (fs::exists(earlier)) fs::permissions(draft, earlier.permissions(), error);
  fs::rename(draft, target, error);
  return error ? absl::ErrnoToStatus(error.value(), path) : absl::OkStatus();
}

}  // namespace tilegraph::formats
