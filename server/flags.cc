#include "server/flags.h"

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "common/byte_size.h"

namespace tilegraph::server {
namespace {

constexpr int kWrongUsage = 2;

// The flags under one heading of the help.
class Group {
 public:
  Group(CLI::App& app, std::string heading) : app_(app), heading_(std::move(heading)) {}

  CLI::Option* Switch(const std::string& flag, bool& value, const std::string& help,
                      bool to = true) {
    return app_.add_flag_callback(flag, [&value, to] { value = to; }, help)->group(heading_);
  }

  // An unset shell variable must not turn off durability or credentials, so empty text is refused.
  CLI::Option* Text(const std::string& flag, const std::string& type, std::string& value,
                    const std::string& help) {
    const auto check = [](const std::string& text) { return text.empty() ? "is empty" : ""; };
    return app_.add_option(flag, value, help)->type_name(type)->check(check)->group(heading_);
  }

  template <typename Value, typename Parse>
  CLI::Option* Parsed(const std::string& flag, const std::string& type, Value& value, Parse parse,
                      const std::string& help) {
    const auto set = [flag, &value, parse](const std::string& text) {
      auto parsed = parse(text);
      if (!parsed.ok()) throw CLI::ValidationError(flag, std::string(parsed.status().message()));
      value = *std::move(parsed);
    };
    return app_.add_option_function<std::string>(flag, set, help)->type_name(type)->group(heading_);
  }

  template <typename Value>
  CLI::Option* Number(const std::string& flag, Value& value, const std::string& help) {
    const auto set = [&value](int64_t number) { value = number; };
    return app_.add_option_function<int64_t>(flag, set, help)
        ->type_name("N")
        ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""))
        ->group(heading_);
  }

  template <typename Value>
  CLI::Option* Bytes(const std::string& flag, Value& value, const std::string& help) {
    return Number(flag, value, help)
        ->type_name("SIZE")
        ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""));
  }

  template <typename Value>
  CLI::Option* Seconds(const std::string& flag, Value& value, const std::string& help,
                       double least = 0.001) {
    const auto set = [&value](double seconds) { value = absl::Seconds(seconds); };
    return app_.add_option_function<double>(flag, set, help)
        ->type_name("SECONDS")
        ->check(CLI::Range(least, 1e6).description(""))
        ->group(heading_);
  }

 private:
  CLI::App& app_;
  const std::string heading_;
};

void AddNetwork(Group group, Flags& flags) {
  group
      .Parsed("--listen", "HOST:PORT", flags.listener.address, base::Address::Parse,
              "Where gRPC is served; port 0 takes a free one")
      ->default_str(flags.listener.address.ToString());
  group
      .Parsed("--metrics-listen", "HOST:PORT", flags.metrics_address, base::Address::Parse,
              "Where /metrics, /livez and /readyz are served")
      ->default_str(flags.metrics_address.ToString());
  group.Seconds("--max-connection-age", flags.listener.max_connection_age,
                "Have clients reconnect this often, and so find new replicas");
  group
      .Seconds("--drain-delay", flags.drain_delay,
               "After SIGTERM, go on serving for this long while not ready", /*least=*/0)
      ->default_str("0");
  group.Seconds("--drain-timeout", flags.drain_timeout, "Then give the last calls this long")
      ->default_str(absl::StrCat(absl::ToInt64Seconds(flags.drain_timeout)));
}

void AddSecurity(Group group, rpc::SecurityOptions& security) {
  CLI::Option* certificate =
      group.Text("--tls-cert", "FILE", security.certificate, "The server's certificate chain, PEM");
  certificate->needs(
      group.Text("--tls-key", "FILE", security.key, "Its private key")->needs(certificate));
  CLI::Option* access = group.Text("--access-file", "FILE", security.access_file,
                                   "Lines of `read|change token|certificate VALUE`");
  group.Text("--tls-client-ca", "FILE", security.client_ca, "Verifies client certificates")
      ->needs(certificate, access);
  group.Switch("--insecure-open", security.insecure_open,
               "Listen beyond loopback without TLS, or without credentials");
}

void AddDevices(Group group, engine::EngineOptions& engine) {
  group.Text("--device", "auto|cpu|cuda:0,1", engine.devices, "auto is every GPU, or else the CPU")
      ->capture_default_str();
  group.Parsed("--kernel-family", "NAME", engine.device.family, kernels::ParseFamily,
               "Force volta, turing, ampere or hopper");
  group.Bytes("--device-memory", engine.device.memory_bytes,
              "Each device's budget; by default 90% of a GPU's free memory");
  group.Bytes("--host-memory", engine.host_memory_bytes,
              "The host's budget for transfers and loads; by default half of it");
  group.Switch("--no-cache", engine.cache_outputs, "Keep no model outputs between requests",
               /*to=*/false);
  group.Seconds("--stuck-after", engine.device.stuck_after,
                "Exit if a device makes no progress for this long; by default 300 on a GPU");
}

void AddStorage(Group group, Flags& flags, bool& in_memory) {
  CLI::Option* data_dir = group.Text("--data-dir", "DIR", flags.engine.data_dir,
                                     "Where changes are kept; by default ~/.local/share/tilegraph");
  group.Switch("--in-memory", in_memory, "Keep nothing on disk")->excludes(data_dir);
  group.Text("--repository", "DIR", flags.engine.repository,
             "Serve what is published here; read-only without one of the two above");
  group
      .Seconds("--repository-interval", flags.engine.repository_interval, "How often to look there")
      ->default_str(absl::StrCat(absl::ToInt64Seconds(flags.engine.repository_interval)));
  group.Switch("--read-only", flags.listener.read_only, "Refuse all changes");
  group.Text("--writer", "HOST:PORT", flags.listener.writer,
             "Where those refusals say to send changes");
}

void AddLimits(Group group, base::Limits& limits) {
  for (base::Limit* limit : limits.All()) {
    const std::string flag(limit->flag);
    const std::string help = absl::StrCat("The most ", limit->what);
    if (flag.ends_with("-bytes")) {
      group.Bytes(flag, limit->value, help)->default_str(ByteSize(limit->value));
    } else {
      group.Number(flag, limit->value, help)->default_str(absl::StrCat(limit->value));
    }
  }
}

// As the XDG Base Directory Specification has it.
std::string DefaultDataDir() {
  const std::string_view data_home = absl::NullSafeStringView(std::getenv("XDG_DATA_HOME"));
  if (data_home.starts_with('/')) return absl::StrCat(data_home, "/tilegraph");
  const std::string_view home = absl::NullSafeStringView(std::getenv("HOME"));
  if (home.empty()) throw CLI::ValidationError("HOME is not set: pass --data-dir or --in-memory");
  return absl::StrCat(home, "/.local/share/tilegraph");
}

}  // namespace

std::variant<Flags, int> ParseFlags(int argc, char** argv) {
  Flags flags;
  bool in_memory = false;
  CLI::App app("Keeps graphs resident on GPUs, and serves SpMM and GNN inference over gRPC.",
               "tilegraph-server");
  app.set_version_flag("--version", "tilegraph-server " TILEGRAPH_VERSION);
  app.option_defaults()->take_last();
  app.get_formatter()->column_width(52);
  AddNetwork({app, "Network"}, flags);
  AddDevices({app, "Devices"}, flags.engine);
  AddStorage({app, "Storage"}, flags, in_memory);
  AddSecurity({app, "Security"}, flags.listener.security);
  AddLimits({app, "Limits"}, flags.engine.limits);

  try {
    app.parse(argc, argv);
    if (flags.engine.data_dir.empty() && !in_memory) {
      if (flags.engine.repository.empty()) {
        flags.engine.data_dir = DefaultDataDir();
      } else {
        flags.listener.read_only = true;
      }
    }
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    std::cerr << "tilegraph-server: " << error.what() << " (see --help)\n";
    return kWrongUsage;
  }
  flags.engine.read_only = flags.listener.read_only;
  return flags;
}

}  // namespace tilegraph::server
