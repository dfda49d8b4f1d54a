#include <algorithm>
#include <cstdlib>
#include <new>
#include <string>
#include <tuple>
#include <vector>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/cli/arguments.h"
#include "client/cli/commands.h"
#include "client/cli/text.h"
#include "client/client.h"
#include "common/status.h"
#include "formats/arrays/file.h"

namespace tilegraph::cli {
namespace {

absl::Status ReadPem(const std::string& path, std::string client::Tls::* part,
                     client::Options& options) {
  if (path.empty()) return absl::OkStatus();
  TG_ASSIGN_OR_RETURN(const formats::Bytes pem, formats::ReadFile(path));
  if (!absl::StrContains(pem.view(), "-----BEGIN ")) return Invalid(path, " is not a PEM file");
  if (!options.tls) options.tls.emplace();
  (*options.tls).*part = pem.view();
  return absl::OkStatus();
}

absl::Status ReadCredentials(const CredentialFiles& files, client::Options& options) {
  TG_RETURN_IF_ERROR(ReadPem(files.authorities, &client::Tls::authorities, options));
  TG_RETURN_IF_ERROR(ReadPem(files.certificate, &client::Tls::certificate, options));
  TG_RETURN_IF_ERROR(ReadPem(files.key, &client::Tls::key, options));
  // No flag takes the token itself: other users of the machine can read a command line.
  if (!files.token.empty()) {
    TG_ASSIGN_OR_RETURN(const formats::Bytes token, formats::ReadFile(files.token));
    options.token = token.view();
  } else if (const char* token = std::getenv("TILEGRAPH_TOKEN")) {
    options.token = token;
  }
  absl::StripAsciiWhitespace(&options.token);
  return absl::OkStatus();
}

template <typename Infos>
std::vector<std::string> NamesOf(const Infos& resident) {
  std::vector<std::string> names;
  for (const auto& info : resident) names.push_back(info.name());
  return names;
}

// For an error that says that a graph or a model is not there.
std::string AdviceOnNames(const client::Client& client, const Arguments& arguments,
                          const absl::Status& error) {
  const auto graphs = NamesOf(client.ListGraphs().value_or(v1::ListGraphsResponse()).graphs());
  const auto models = NamesOf(client.ListModels().value_or(v1::ListModelsResponse()).models());
  if (absl::StartsWith(error.message(), "there is no model") && !arguments.graph.empty() &&
      std::ranges::count(graphs, arguments.model) > 0) {
    return "; that is a graph, and the model comes first";
  }
  for (const auto& [name, resident] :
       {std::tie(arguments.graph, graphs), std::tie(arguments.second_graph, graphs),
        std::tie(arguments.model, models)}) {
    if (!absl::StrContains(error.message(), absl::StrCat("\"", name, "\""))) continue;
    if (const auto nearest = Nearest(name, resident); nearest && nearest != name) {
      return absl::StrCat("; did you mean \"", *nearest, "\"?");
    }
  }
  return "";
}

std::string Advice(const client::Client& client, const Arguments& arguments,
                   const absl::Status& error) {
  if (absl::IsUnauthenticated(error)) {
    return "; see --token-file and --tls-cert in tilegraph --help";
  }
  if (absl::StartsWith(error.message(), "no server answers")) {
    return absl::StrContains(error.message(), "Socket closed") && !arguments.connection.tls
               ? "; if it uses TLS, pass --tls or --tls-ca"
               : "; start tilegraph-server, or check --server";
  }
  if (!absl::IsNotFound(error)) return "";
  if (arguments.command == GraphUpdate && absl::StartsWith(error.message(), "adding edges")) {
    return "; --add-nodes brings new ones";
  }
  return AdviceOnNames(client, arguments, error);
}

absl::Status Run(Arguments arguments) {
  TG_RETURN_IF_ERROR(ReadCredentials(arguments.credentials, arguments.connection));
  client::Options options = arguments.connection;
  options.on_progress = ShowTransfer;
  TG_ASSIGN_OR_RETURN(const client::Client client, client::Client::Create(std::move(options)));
  if (const absl::Status status = arguments.command(client, arguments); !status.ok()) {
    return {status.code(), absl::StrCat(status.message(), Advice(client, arguments, status))};
  }
  return Out().flush() ? absl::OkStatus() : absl::DataLossError("cannot write to standard output");
}

}  // namespace
}  // namespace tilegraph::cli

int main(int argc, char** argv) try {
  namespace cli = tilegraph::cli;
  std::variant<cli::Arguments, int> parsed = cli::Parse(argc, argv);
  if (const int* exit_status = std::get_if<int>(&parsed)) return *exit_status;

  // gRPC logs the failures that it also returns, and a failure here is one line.
  absl::InitializeLog();
  absl::SetStderrThreshold(std::getenv("GRPC_VERBOSITY") ? absl::LogSeverityAtLeast::kInfo
                                                         : absl::LogSeverityAtLeast::kFatal);

  const absl::Status status = cli::Run(std::get<cli::Arguments>(std::move(parsed)));
  if (!status.ok()) cli::PrintError(status.message());
  return status.ok() ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::bad_alloc&) {
  tilegraph::cli::PrintError("out of memory");
  return EXIT_FAILURE;
}
