#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tilegraph::formats {

// Read-only bytes that keep their storage alive. Copies and slices share it.
class Bytes {
 public:
  Bytes() = default;
  // With a null `owner`, the caller keeps `view` alive.
  Bytes(std::shared_ptr<const void> owner, std::string_view view)
      : owner_(std::move(owner)), view_(view) {}

  // Takes over a std::string or a std::vector.
  template <typename Container>
  static Bytes Of(Container container) {
    auto owner = std::make_shared<const Container>(std::move(container));
    const auto bytes = std::as_bytes(std::span(*owner));
    return {owner, {reinterpret_cast<const char*>(bytes.data()), bytes.size()}};
  }

  // Uninitialised storage, aligned for any type, to be filled through `data` before it is shared.
  static Bytes Allocate(size_t size, char*& data);

  bool borrowed() const { return owner_ == nullptr; }
  const char* data() const { return view_.data(); }
  size_t size() const { return view_.size(); }
  std::string_view view() const { return view_; }
  Bytes Slice(size_t offset, size_t size = std::string_view::npos) const {
    return {owner_, view_.substr(offset, size)};
  }

 private:
  std::shared_ptr<const void> owner_;
  std::string_view view_;
};

}  // namespace tilegraph::formats
