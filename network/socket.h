#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <memory>

namespace tilegraph::network {

// Owns a descriptor, or the -1 of a call that failed. Tasks that wait for it share it, so whoever
// is done with it shuts it down, which ends those waits, and the last of them closes it.
class Socket {
 public:
  static constexpr int kFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

  static std::unique_ptr<Socket> Open(int family) {
    return std::make_unique<Socket>(socket(family, SOCK_STREAM | kFlags, 0));
  }

  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  int descriptor() const { return descriptor_; }

  void SetOption(int level, int name, int value) const {
    setsockopt(descriptor_, level, name, &value, sizeof value);
  }
  int TakeError() const {
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(descriptor_, SOL_SOCKET, SO_ERROR, &error, &size);
    return error;
  }
  void ShutDown() const { shutdown(descriptor_, SHUT_RDWR); }

 private:
  const int descriptor_;
};

}  // namespace tilegraph::network
