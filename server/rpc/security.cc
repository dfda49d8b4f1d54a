#include "server/rpc/security.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <filesystem>
#include <fstream>
#include <iterator>

#include "absl/log/log.h"
#include "common/status.h"

namespace tilegraph::rpc {
namespace {

absl::Status OpenSslError(std::string_view flag, const std::string& path) {
  const auto code = ERR_peek_error();
  ERR_clear_error();
  const std::string what = absl::StrCat("cannot use ", flag, " ", path);
  if (ERR_SYSTEM_ERROR(code)) return absl::ErrnoToStatus(ERR_GET_REASON(code), what);
  return Invalid(what, ": ", absl::NullSafeStringView(ERR_reason_error_string(code)),
                 "; expected PEM, and a key that is the certificate's and has no passphrase");
}

// gRPC would start with files that it cannot use, and then fail every handshake.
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
  return tls ? CheckTlsFiles(options) : absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<AccessFileWatcher>> AccessFileWatcher::Start(
    const SecurityOptions& options, Gate& gate) {
  std::unique_ptr<AccessFileWatcher> watcher(new AccessFileWatcher(options, gate));
  TG_RETURN_IF_ERROR(Within(options.access_file, watcher->Load().status()));
  watcher->thread_ = std::thread(&AccessFileWatcher::Watch, watcher.get());
  return watcher;
}

AccessFileWatcher::AccessFileWatcher(SecurityOptions options, Gate& gate)
    : options_(std::move(options)), gate_(gate) {}

AccessFileWatcher::~AccessFileWatcher() {
  stopping_.Notify();
  if (thread_.joinable()) thread_.join();
}

absl::StatusOr<bool> AccessFileWatcher::Load() {
  std::ifstream file(options_.access_file);
  if (!file) return absl::ErrnoToStatus(errno, "cannot read the access file");
  if (std::error_code error; !std::filesystem::is_regular_file(options_.access_file, error)) {
    return Invalid("the access file is read again and again, so it must be a regular file");
  }
  const std::string text(std::istreambuf_iterator<char>(file), {});
  TG_ASSIGN_OR_RETURN(AccessList list, AccessList::Parse(text));
  if (list.has_certificates() && options_.client_ca.empty()) {
    return Invalid("certificates are listed, but there is no --tls-client-ca to verify them");
  }
  if (loaded_ == list) return false;
  loaded_ = list;
  gate_.SetAccess(std::move(list));
  return true;
}

void AccessFileWatcher::Watch() {
  absl::Status reported;
  while (!stopping_.WaitForNotificationWithTimeout(absl::Seconds(kReloadSeconds))) {
    const absl::StatusOr<bool> changed = Load();
    LOG_IF(INFO, changed.value_or(false)) << "Reloaded " << options_.access_file;
    LOG_IF(ERROR, !changed.ok() && changed.status() != reported)
        << options_.access_file << ": " << changed.status().message()
        << "; the credentials read earlier still hold";
    reported = changed.status();
  }
}

}  // namespace tilegraph::rpc
