// Reads a graph file as `tilegraph graph load` does, and prints its entries and the seconds taken.

#include <chrono>
#include <iostream>

#include "formats/graph.h"

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "Usage: tilegraph-read-file FILE\n";
    return 2;
  }
  const auto start = std::chrono::steady_clock::now();
  const absl::StatusOr<tilegraph::formats::Graph> graph = tilegraph::formats::ReadGraph(argv[1]);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  if (!graph.ok()) {
    std::cerr << graph.status().message() << '\n';
    return 1;
  }
  std::cout << graph->matrix.entries() << ' ' << elapsed.count() << '\n';
}
