#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "formats/tables/table.h"

// What the names in headers mean. Case, blanks and punctuation never matter.

namespace tilegraph::formats {

struct EdgeEnds {
  int source;
  int target;
  Evidence evidence;
};

// The columns of a known pair, such as FromNodeId and ToNodeId, if there is one of each.
std::optional<EdgeEnds> FindEdgeEnds(std::span<const std::string_view> names);

// Whether the first of an edge's two columns is its target, as in "dst_ip,src_ip".
bool NamesTargetFirst(std::string_view first, std::string_view second);

bool NamesWeight(std::string_view name);
bool NamesEdgeAttribute(std::string_view name);  // a time, a label, the edge's own id
bool NamesRowIndex(std::string_view name);       // what pandas and R put in front, often nameless
bool NamesNode(std::string_view name);           // id, node_id, vertex
bool NamesSomeId(std::string_view name);         // also paper_id, txId, user, name
bool NamesLabel(std::string_view name);          // what a model is to predict

}  // namespace tilegraph::formats
