#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/options.h"
#include "formats/tables/table.h"

namespace tilegraph::formats {

inline constexpr char kPickWeights[] =
    "pass --weight-column with its number, or --weight-column none";

// Which column of an edge list holds what; -1 for none.
struct EdgeRoles {
  int source = -1;
  int target = -1;
  int weight = -1;
  int direction = -1;  // Gephi's Type
  bool weight_guessed = false;
  int expected_times = -1;  // a column that has to hold times for the guess to stand
};

// By the options, else by the header, else by position. KONECT's third column is always a weight.
absl::StatusOr<EdgeRoles> ChooseEdgeRoles(const Table& table, const EdgeOptions& options,
                                          bool konect);

// As Graph::understood. The last line lists the columns that are not used, if there are any.
std::vector<std::string> DescribeEdgeRoles(const Table& table, const EdgeRoles& roles,
                                           bool bipartite);

}  // namespace tilegraph::formats
