#include "server/backend/host_memory.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>
#include <gtest/gtest.h>

namespace tilegraph::backend {
namespace {

TEST(HostMemoryTest, HandsAFreedBlockToOneTensorOfAboutItsSize) {
  ReuseHostMemory();
  constexpr int64_t kBytes = 20 << 20;
  const auto allocate = [](int64_t bytes) { return at::empty(bytes, at::kByte); };
  const void* freed = allocate(kBytes).data_ptr();
  EXPECT_NE(allocate(kBytes + (4 << 20)).data_ptr(), freed);
  EXPECT_NE(allocate(kBytes / 2).data_ptr(), freed);
  const at::Tensor reused = allocate(kBytes - 1000);
  EXPECT_EQ(reused.data_ptr(), freed);
  EXPECT_NE(allocate(kBytes).data_ptr(), freed);
}

}  // namespace
}  // namespace tilegraph::backend
