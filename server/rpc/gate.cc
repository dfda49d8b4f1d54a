#include "server/rpc/gate.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "common/status.h"

namespace tilegraph::rpc {
namespace {

absl::Status ReadOnlyRefusal(std::string_view writer) {
  return absl::FailedPreconditionError(absl::StrCat(
      "this server is read-only: publish a new version to its repository with `tilegraph publish`",
      writer.empty() ? "" : ", or send changes to ", writer));
}

std::string_view BearerToken(std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return {};
  return absl::StripAsciiWhitespace(authorization.substr(kScheme.size()));
}

}  // namespace

Method FindMethod(std::string_view path) {
  // Were gRPC ever to withhold the path, every call would pass for one that reads.
  if (path.empty()) return {"unknown", Role::kChange};
  if (path.starts_with("/grpc.health.v1.Health/")) return {"Health", Role::kNone, true};
  const google::protobuf::MethodDescriptor* method =
      google::protobuf::DescriptorPool::generated_pool()->FindMethodByName(
          absl::StrReplaceAll(absl::StripPrefix(path, "/"), {{"/", "."}}));
  if (method == nullptr) return {"unknown", Role::kRead};  // gRPC will answer UNIMPLEMENTED
  const bool reads =
      method->options().idempotency_level() == google::protobuf::MethodOptions::NO_SIDE_EFFECTS ||
      path.starts_with("/grpc.reflection.");
  const std::string_view name = method->name();
  return {name, reads ? Role::kRead : Role::kChange,
          name == "GetStatus" || name == "ServerLive" || name == "ServerReady"};
}

Gate::Gate(bool read_only, std::string_view writer)
    : change_refusal_(read_only ? ReadOnlyRefusal(writer) : absl::OkStatus()) {}

void Gate::SetAccess(AccessList access) {
  absl::MutexLock lock(mutex_);
  access_ = std::move(access);
}

absl::Status Gate::Admit(const Method& method, const Credentials& credentials) const {
  const State state = state_;
  if (state == State::kClosed) return absl::UnavailableError("the server is starting or stopping");
  if (method.needs == Role::kNone) return absl::OkStatus();
  TG_RETURN_IF_ERROR(Authorize(method, credentials));
  if (state == State::kRestoring && !method.answers_while_restoring) {
    return absl::UnavailableError("the server is still restoring its graphs and models");
  }
  return method.needs == Role::kChange ? change_refusal_ : absl::OkStatus();
}

absl::Status Gate::Authorize(const Method& method, const Credentials& credentials) const {
  absl::ReaderMutexLock lock(mutex_);
  if (!access_) return absl::OkStatus();

  Role role = access_->RoleOfToken(BearerToken(credentials.authorization));
  for (std::string_view name : credentials.certificate_names) {
    role = std::max(role, access_->RoleOfCertificate(name));
  }
  if (role >= method.needs) return absl::OkStatus();
  if (role != Role::kNone) {
    return absl::PermissionDeniedError(
        absl::StrCat(method.label, " needs the change role, and this credential may only read"));
  }
  return absl::UnauthenticatedError(
      credentials.authorization.empty() && credentials.certificate_names.empty()
          ? "this server needs a credential: a client certificate, or the metadata "
            "`authorization: Bearer TOKEN`"
          : "the token or certificate is not in the server's access file");
}

}  // namespace tilegraph::rpc
