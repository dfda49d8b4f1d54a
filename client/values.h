#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "formats/arrays/array.h"
#include "formats/edge_list.h"
#include "formats/node_ids.h"

namespace tilegraph::client {

class Replica;

// A tensor that a server holds, until it is dropped or has been idle for a while. Calls that use it
// go to that server.
struct Held {
  std::string name;
  std::shared_ptr<Replica> replica;  // if null, the replicas are asked which of them has it
};

// Large arrays are sent without a copy. One that merely borrows its bytes must outlive the client.
using Operand = std::variant<formats::Array, Held>;

// In a bipartite graph `ids` are users, and their rows come before those of the items.
struct Nodes {
  std::optional<formats::NodeIds> ids;
  std::optional<formats::NodeIds> item_ids;

  bool given() const { return ids || item_ids; }
};

struct NodeFeatures {
  Nodes nodes;
  std::optional<formats::Array> features;
};

using Edges = formats::EdgeList;

}  // namespace tilegraph::client
