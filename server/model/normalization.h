#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <string_view>

#include "server/model/scope.h"

// What layers derive from degrees. These are always the whole graph's, whatever the scope.
namespace tilegraph::model {

// A matrix made from the adjacency A by scaling its rows and columns and changing its diagonal.
struct Normalization {
  enum Kind {
    kNone,
    kSymmetric,    // D^-1/2 A D^-1/2, by the degree of what a node receives
    kGcn,          // the same, after leaving each node one loop: its last, or a new one of weight 1
    kGcnImproved,  // the same, with new loops of weight 2
    // These leave loops out, and go by the degree of the edges' sources.
    kLaplacian,            // D − A
    kSymmetricLaplacian,   // I − D^-1/2 A D^-1/2
    kRandomWalkLaplacian,  // I − A D^-1
  };
  static constexpr auto kNames =
      std::to_array<std::string_view>({"none", "symmetric", "gcn", "gcn_improved", "laplacian",
                                       "symmetric_laplacian", "random_walk_laplacian"});

  Kind kind = kNone;
  bool weighted = false;
  bool reverse = false;
  bool unit_peak = false;  // divided by its largest entry, which takes the whole graph
};

// The matrix is diag(row)·A·diag(column) + diag(self). Each is float32 with a value for every node
// of the scope, or undefined: 1 for a scale, 0 for self.
struct Scales {
  at::Tensor row, column, self;
};
Scales ScalesOf(const Normalization& normalization, Scope& scope);

// For each node of the scope, the sum or the mean of the weights of its row, loops aside.
at::Tensor ReceivedWeights(bool mean, Scope& scope);

}  // namespace tilegraph::model
