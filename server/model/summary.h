#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tilegraph::model {

// What Model::Load accepts. Past one of these it gives INVALID_ARGUMENT.
struct Limits {
  int64_t description_bytes = int64_t{4} << 20;
  int64_t weight_bytes = int64_t{16} << 30;
  int32_t steps = 4096;  // a layer takes one to ten
  int32_t hops = 256;
  int32_t width = 1 << 20;  // of any step's result
};

struct Summary {
  std::string name;                 // the class that was exported
  std::vector<std::string> layers;  // its graph layers in order, as PyG names them
  int32_t input_width = 0;          // 0 if it reads no features
  int32_t output_width = 0;
  int32_t hops = 0;          // how far messages travel
  int32_t nodes = 0;         // the graph size that its embedding tables are for; 0 if it has none
  bool node_local = true;    // a node's row follows from what lies within `hops` of it
  bool pooled = false;       // it returns one row per graph; never node_local
  bool weighted = false;     // some layer reads edge weights
  int64_t weight_bytes = 0;  // in float32, without the copies that linear maps or other types need
};

}  // namespace tilegraph::model
