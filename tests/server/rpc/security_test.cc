#include "server/rpc/security.h"

#include "server/rpc/access.h"
#include "server/rpc/gate.h"
#include "tests/support/status.h"

namespace tilegraph::rpc {
namespace {

using absl::StatusCode;

constexpr Method kHealth = {"Health", Role::kNone, true};
constexpr Method kStatus = {"GetStatus", Role::kRead, true};
constexpr Method kRead = {"Spmm", Role::kRead};
constexpr Method kChange = {"DropGraph", Role::kChange};

absl::Status CheckListening(std::string_view address, const SecurityOptions& options = {}) {
  TG_ASSIGN_OR_RETURN(const base::Address parsed, base::Address::Parse(address));
  return CheckSecurity(parsed, options);
}

TEST(CheckSecurity, LoopbackNeedsNothing) {
  for (const char* address : {"127.0.0.1:8001", "127.8.0.1:0", "localhost:8001", "[::1]:8001"}) {
    EXPECT_OK(CheckListening(address)) << address;
  }
}

TEST(CheckSecurity, OtherAddressesNeedTlsAndCredentialsOrTheFlag) {
  const auto refused = FailsWith(StatusCode::kInvalidArgument, "--insecure-open");
  for (const char* address : {"0.0.0.0:8001", "[::]:8001", "192.0.2.1:8001"}) {
    EXPECT_THAT(CheckListening(address), refused);
    EXPECT_THAT(CheckListening(address, {.access_file = "access"}), refused);
    EXPECT_THAT(CheckListening(address, {.certificate = "tls.crt", .key = "tls.key"}), refused);
    EXPECT_OK(CheckListening(address, {.insecure_open = true}));
  }
}

TEST(CheckSecurity, NothingPassesForLoopbackByItsLooks) {
  for (const char* address : {"127.0.0.1.example:80", ":80", "127.0.0.1", "127.0.0.1:65536", ""}) {
    EXPECT_THAT(CheckListening(address), FailsWith(StatusCode::kInvalidArgument, "not an IP"));
  }
}

TEST(AccessList, ReadsAFileAsEditorsSaveIt) {
  ASSERT_OK_AND_ASSIGN(const AccessList list,
                       AccessList::Parse("\xEF\xBB\xBF# team\r\n\r\n"
                                         "  Read\tTOKEN   0123456789abcdeF \r\n"
                                         "change certificate Nightly Loader"));
  EXPECT_EQ(list.RoleOfToken("0123456789abcdeF"), Role::kRead);
  EXPECT_EQ(list.RoleOfToken("0123456789abcdef"), Role::kNone);
  EXPECT_EQ(list.RoleOfCertificate("Nightly Loader"), Role::kChange);
  EXPECT_EQ(list.RoleOfToken("Nightly Loader"), Role::kNone);
  EXPECT_EQ(list.RoleOfCertificate("0123456789abcdeF"), Role::kNone);
}

TEST(AccessList, NamesABadLineWithoutQuotingIt) {
  for (const char* line : {"secret-0123456789", "write token secret-0123456789",
                           "read token secret", "read token secret-0123456789 # mine",
                           "read certificate", "change token secret-of-line-one"}) {
    const absl::Status status =
        AccessList::Parse(absl::StrCat("read token secret-of-line-one\n", line)).status();
    EXPECT_THAT(status, FailsWith(StatusCode::kInvalidArgument, "line 2")) << line;
    EXPECT_THAT(status.message(), testing::Not(testing::HasSubstr("secret")));
  }
}

TEST(Gate, AnEmptyAccessListAdmitsNobody) {
  Gate gate(/*read_only=*/false, "");
  gate.SetState(Gate::State::kOpen);
  EXPECT_OK(gate.Admit(kChange, {}));
  gate.SetAccess({});
  EXPECT_THAT(gate.Admit(kRead, {}), FailsWith(StatusCode::kUnauthenticated, "needs a credential"));
  EXPECT_THAT(gate.Admit(kRead, {"Bearer "}), FailsWith(StatusCode::kUnauthenticated, "not in"));
  EXPECT_OK(gate.Admit(kHealth, {}));
}

TEST(Gate, ARestoringServerSaysOnlyHowItIs) {
  Gate gate(/*read_only=*/false, "");
  EXPECT_THAT(gate.Admit(kHealth, {}), FailsWith(StatusCode::kUnavailable, "starting"));
  gate.SetState(Gate::State::kRestoring);
  EXPECT_OK(gate.Admit(kHealth, {}));
  EXPECT_OK(gate.Admit(kStatus, {}));
  EXPECT_THAT(gate.Admit(kRead, {}), FailsWith(StatusCode::kUnavailable, "restoring"));
  EXPECT_THAT(gate.Admit(kChange, {}), FailsWith(StatusCode::kUnavailable, "restoring"));
}

}  // namespace
}  // namespace tilegraph::rpc
