#include <openssl/crypto.h>

#include <csignal>
#include <iostream>

#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/log/log.h"
#include "absl/time/clock.h"
#include "common/status.h"
#include "network/event_engine.h"
#include "server/base/stop_signal.h"
#include "server/engine/engine.h"
#include "server/flags.h"
#include "server/metrics/http_server.h"
#include "server/rpc/listener.h"
#include "server/rpc/services.h"

namespace tilegraph::server {
namespace {

// After the drain, for cancelled work to end and the store to close.
constexpr absl::Duration kTimeToClose = absl::Seconds(2);

absl::Status Serve(const Flags& flags) {
  metrics::Metrics metrics;
  TG_ASSIGN_OR_RETURN(const auto engine, engine::Engine::Open(flags.engine, metrics));

  network::InstallEventEngine();
  // The ports open before the restore, which may be long, so that probes find the server alive.
  TG_ASSIGN_OR_RETURN(
      const auto listener,
      rpc::Listener::Start(flags.listener,
                           {rpc::MakeTilegraphService(*engine), rpc::MakeAlgebraService(*engine),
                            rpc::MakeOpenInferenceService(*engine)},
                           metrics));
  const auto ready = [&] { return engine->ready(); };
  const auto render = [&] { return metrics.Render(engine->Snapshot(), engine->ready()); };
  TG_ASSIGN_OR_RETURN(const auto http,
                      metrics::HttpServer::Start(flags.metrics_address, {ready, render}));

  for (const metrics::Snapshot::Device& device : engine->Snapshot().devices) {
    LOG(INFO) << "Serving from " << device.name
              << (device.gpu.empty()
                      ? ""
                      : absl::StrCat(", ", device.gpu, ", with ", device.family, " kernels"));
  }
  LOG(INFO) << "Keeping " << (flags.engine.data_dir.empty() ? "nothing on disk" : "changes in ")
            << flags.engine.data_dir;
  TG_RETURN_IF_ERROR(engine->Restore());

  base::AllowGracefulStop(flags.drain_delay + flags.drain_timeout + kTimeToClose);
  listener->SetReady(true);
  engine->SetReady(true);
  std::cout << "tilegraph-server ready: grpc=" << listener->address().ToString()
            << " metrics=" << http->address().ToString() << '\n'
            << std::flush;

  base::WaitForStopSignal();
  LOG(INFO) << "Draining";
  listener->SetReady(false);
  engine->SetReady(false);
  absl::SleepFor(flags.drain_delay);
  listener->Stop(absl::Now() + flags.drain_timeout);
  return absl::OkStatus();
}

}  // namespace
}  // namespace tilegraph::server

int main(int argc, char** argv) {
  tilegraph::base::TakeStopSignals();
  std::signal(SIGPIPE, SIG_IGN);  // a scraper or a reader of the log may hang up
  // gRPC's threads can outlive main, and OpenSSL's exit handler would free what they still use.
  OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfo);

  const auto flags = tilegraph::server::ParseFlags(argc, argv);
  if (const int* exit_status = std::get_if<int>(&flags)) return *exit_status;
  const absl::Status status = tilegraph::server::Serve(std::get<tilegraph::server::Flags>(flags));
  if (!status.ok()) std::cerr << "tilegraph-server: " << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
