#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <string>

#include "client/cli/arguments.h"
#include "client/client.h"

namespace tilegraph::cli {

using Random = std::mt19937_64;

// The calls of a load test, on random nodes of one graph. Thread-safe.
class Workload {
 public:
  // Of `graph` it uses the size and the ids. The arguments outlive it.
  Workload(const Arguments& arguments, const std::string& name, const formats::Graph& graph);

  absl::Status Query(const client::Client& client, Random& random) const;
  absl::Status Update(const client::Client& client, Random& random) const;

 private:
  struct Side {
    int32_t size;
    const std::optional<formats::NodeIds>& names;

    formats::NodeIds Draw(int count, Random& random) const;
  };

  absl::Status QueryOpenInference(const client::Client& client, Random& random) const;

  const LoadTestArguments& test_;
  const client::Forward forward_;
  const Side nodes_, targets_;
  client::Operand x_;
};

}  // namespace tilegraph::cli
