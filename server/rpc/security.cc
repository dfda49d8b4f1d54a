#include "server/rpc/security.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <utility>

#include "absl/log/log.h"
#include "common/status.h"

namespace tilegraph::rpc {
namespace {

absl::StatusOr<std::string> Read(const std::string& path) {
  std::error_code error;
  if (std::filesystem::exists(path, error) && !std::filesystem::is_regular_file(path, error)) {
    return Invalid(path, " is read every second, so it must be a regular file");
  }
  std::ifstream file(path);
  if (!file) return absl::ErrnoToStatus(errno, absl::StrCat("cannot read ", path));
  return std::string(std::istreambuf_iterator<char>(file), {});
}

absl::Status OpenSslError(std::string_view flag, const std::string& path) {
  const auto code = ERR_peek_error();
  ERR_clear_error();
  return Invalid("cannot use ", flag, " ", path, ": ",
                 absl::NullSafeStringView(ERR_reason_error_string(code)),
                 "; expected PEM, and a key that is the certificate's and has no passphrase");
}

// gRPC would not say which file is wrong.
absl::Status CheckTlsFiles(const SecurityOptions& options) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_server_method()),
                                                                  SSL_CTX_free);
  SSL_CTX_set_default_passwd_cb(context.get(), [](char*, int, int, void*) { return 0; });
  if (!SSL_CTX_use_certificate_chain_file(context.get(), options.certificate.c_str())) {
    return OpenSslError("--tls-cert", options.certificate);
  }
  if (!SSL_CTX_use_PrivateKey_file(context.get(), options.key.c_str(), SSL_FILETYPE_PEM) ||
      !SSL_CTX_check_private_key(context.get())) {
    return OpenSslError("--tls-key", options.key);
  }
  if (!options.client_ca.empty() &&
      !SSL_CTX_load_verify_file(context.get(), options.client_ca.c_str())) {
    return OpenSslError("--tls-client-ca", options.client_ca);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckSecurity(const base::Address& address, const SecurityOptions& options) {
  const bool tls = !options.certificate.empty();
  const bool credentials = !options.access_file.empty();
  if (!address.IsLoopback() && !(tls && credentials) && !options.insecure_open) {
    return Invalid(
        address.ToString(), " can be reached from other machines, so it needs TLS ",
        "(--tls-cert, --tls-key) and credentials (--access-file), or else --insecure-open");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<SecurityWatcher>> SecurityWatcher::Start(
    const SecurityOptions& options, Gate& gate) {
  std::unique_ptr<SecurityWatcher> watcher(new SecurityWatcher(options, gate));
  TG_RETURN_IF_ERROR(watcher->LoadTls());
  TG_RETURN_IF_ERROR(watcher->LoadAccess());
  watcher->thread_ = std::thread(&SecurityWatcher::Watch, watcher.get());
  return watcher;
}

SecurityWatcher::SecurityWatcher(SecurityOptions options, Gate& gate)
    : options_(std::move(options)), gate_(gate) {}

SecurityWatcher::~SecurityWatcher() {
  stopping_.Notify();
  if (thread_.joinable()) thread_.join();
}

std::optional<TlsFiles> SecurityWatcher::TakeNewTlsFiles() {
  absl::MutexLock lock(mutex_);
  return std::exchange(new_tls_, std::nullopt);
}

absl::Status SecurityWatcher::LoadTls() {
  if (options_.certificate.empty()) return absl::OkStatus();
  TlsFiles files;
  TG_ASSIGN_OR_RETURN(files.certificate, Read(options_.certificate));
  TG_ASSIGN_OR_RETURN(files.key, Read(options_.key));
  if (!options_.client_ca.empty()) {
    TG_ASSIGN_OR_RETURN(files.client_ca, Read(options_.client_ca));
  }
  if (tls_ == files) return absl::OkStatus();
  TG_RETURN_IF_ERROR(CheckTlsFiles(options_));
  LOG_IF(INFO, tls_) << "Reloaded the TLS files";
  absl::MutexLock lock(mutex_);
  new_tls_ = tls_ = std::move(files);
  return absl::OkStatus();
}

absl::Status SecurityWatcher::LoadAccess() {
  if (options_.access_file.empty()) return absl::OkStatus();
  TG_ASSIGN_OR_RETURN(const std::string text, Read(options_.access_file));
  const absl::StatusOr<AccessList> list = AccessList::Parse(text);
  TG_RETURN_IF_ERROR(Within(options_.access_file, list.status()));
  if (list->has_certificates() && options_.client_ca.empty()) {
    return Invalid(options_.access_file, " lists certificates, but there is no --tls-client-ca");
  }
  if (access_ == *list) return absl::OkStatus();
  LOG_IF(INFO, access_) << "Reloaded " << options_.access_file;
  access_ = *list;
  gate_.SetAccess(*list);
  return absl::OkStatus();
}

void SecurityWatcher::Watch() {
  const auto report = [](const absl::Status& status, absl::Status& last) {
    LOG_IF(ERROR, !status.ok() && status != last)
        << status.message() << ". What was read earlier still holds";
    last = status;
  };
  absl::Status tls, access;
  while (!stopping_.WaitForNotificationWithTimeout(absl::Seconds(1))) {
    report(LoadTls(), tls);
    report(LoadAccess(), access);
  }
}

}  // namespace tilegraph::rpc
