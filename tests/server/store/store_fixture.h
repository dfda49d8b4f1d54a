#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/store/store.h"
#include "tests/server/support/on_every_device.h"
#include "tests/support/status.h"
#include "tests/support/temporary_folder.h"

namespace tilegraph::store {

using Integers = std::vector<int64_t>;
using Texts = std::vector<std::string>;

template <typename T>
at::Tensor TensorOf(std::vector<T> values, at::IntArrayRef shape = {-1}) {
  return at::from_blob(values.data(), {std::ssize(values)}, c10::CppTypeToScalarType<T>::value)
      .clone()
      .view(shape);
}

// Edges from sources[i] to targets[i]. Node i has the one feature i + 1.
GraphSource EdgeSource(int64_t nodes, const Integers& sources, const Integers& targets);

// A model that multiplies each node's one feature by `factor`.
snapshot::Model ScalingModel(float factor);

// What a user can learn of a graph, as text: "v1 a>b b>c*2 | a=1 b=2 c=3" lists the edges in the
// user's order, and each node's features.
std::string Show(const absl::StatusOr<GraphHandle>& graph);

// The same for everything in a store.
std::string Show(const Store& store);

// The contents of each file under the folder.
std::map<std::filesystem::path, std::string> FilesIn(const std::filesystem::path& folder);

// Waits up to half a minute for what the store does in the background.
bool Eventually(absl::FunctionRef<bool()> condition);

class StoreFixture : public DeviceTest {
 protected:
  // Closes the store that is open, and opens and restores one.
  void Open(StoreOptions options);
  void Reopen() { Open({.data_dir = data_dir()}); }

  Store& store() { return *store_; }
  std::filesystem::path data_dir() const { return folder_.path() / "data"; }

  TemporaryFolder folder_;
  std::unique_ptr<Store> store_;
};

}  // namespace tilegraph::store
