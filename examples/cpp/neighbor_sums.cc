// Loads the path 0 - 1 - 2 and sums a value over each node's neighbours, twice. The first sum never
// leaves the server.
//
//   neighbor_sums HOST:PORT

#include <tilegraph/client/client.h>
#include <tilegraph/common/status.h>

#include <iostream>
#include <vector>

namespace {

using tilegraph::client::Client;
using tilegraph::client::Result;
using tilegraph::formats::Array;

absl::Status Run(const char* server) {
  TG_ASSIGN_OR_RETURN(const Client client, Client::Create({.servers = server}));

  const tilegraph::formats::Graph path = {
      .matrix = {.rows = 3, .cols = 3, .offsets = {0, 1, 3, 4}, .columns = {1, 0, 2, 1}}};
  TG_RETURN_IF_ERROR(client.LoadGraph("example-path", path).status());

  const Array x = Array::Of(std::vector<float>{1, 10, 100}, {3, 1});
  TG_ASSIGN_OR_RETURN(const Result once,
                      client.Spmm("example-path", x, {.delivery = {.keep = true}}));
  TG_ASSIGN_OR_RETURN(const Result twice, client.Spmm("example-path", *once.kept));
  for (const float sum : twice.values.elements<float>()) std::cout << sum << '\n';

  TG_RETURN_IF_ERROR(client.Drop(*once.kept));
  return client.DropGraph("example-path");
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = argc == 2 ? Run(argv[1]) : tilegraph::Invalid("give HOST:PORT");
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
