"""TLS, credentials and roles, on servers that listen on loopback."""

import os

import pytest
from tests.end_to_end.operating import (
    ACCESS,
    CHANGER,
    READER,
    Authority,
    connect,
    eventually,
    http,
    is_serving,
    outcome,
    run,
)

READ = "/tilegraph.v1.Tilegraph/ListGraphs"
CHANGE = "/tilegraph.v1.Tilegraph/DropGraph"
CHANGING = {"LoadGraph", "UpdateGraph", "DropGraph", "LoadModel", "DropModel", "Spgemm"}
REFUSALS = {"UNAUTHENTICATED", "PERMISSION_DENIED", "UNAVAILABLE"}
CERTIFICATES = "read certificate analyst\nchange certificate loader.test\n"


def security_flags(folder, authority, access):
    certificate, key = authority.issue("server")
    (folder / "access").write_text(access)
    return [f"--tls-cert={certificate}", f"--tls-key={key}", f"--access-file={folder / 'access'}"]


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def secured(start_module_server, authority):
    flags = security_flags(authority.folder, authority, ACCESS + CERTIFICATES)
    return start_module_server(*flags, f"--tls-client-ca={authority.certificate}")


def test_every_rpc_checks_credentials_and_roles(secured, authority):
    def reflect(*what):
        flags = ["-cacert", authority.certificate, "-H", f"authorization: Bearer {READER}"]
        return run("grpcurl", *flags, secured.address, "list", *what).split()

    services = set(reflect()) - {"grpc.health.v1.Health"}
    assert {"tilegraph.v1.Tilegraph", "inference.GRPCInferenceService"} < services
    assert "grpc.reflection.v1.ServerReflection" in services
    with connect(secured.address, authority.credentials()) as channel:
        for service in services:
            for full_name in reflect(service):
                method = full_name.rpartition(".")[2]
                missing, wrong, reader, changer = (
                    outcome(channel, f"/{service}/{method}", token=token)
                    for token in (None, READER + "0", READER, CHANGER)
                )
                assert missing == wrong == "UNAUTHENTICATED", method
                assert changer not in REFUSALS, method
                assert reader == ("PERMISSION_DENIED" if method in CHANGING else changer), method

    page = secured.metrics()
    assert 'tilegraph_requests_total{code="PERMISSION_DENIED",method="LoadGraph"} 1' in page
    assert READER not in page + secured.log and CHANGER not in page + secured.log


def test_probes_and_scrapes_need_no_credentials(secured, authority):
    with connect(secured.address, authority.credentials()) as channel:
        assert is_serving(channel)
    for page in ("livez", "readyz", "metrics"):
        assert http(f"http://{secured.metrics_address}/{page}")[0] == 200


def test_plaintext_is_refused(secured):
    with connect(secured.address) as channel:
        assert outcome(channel, READ, token=CHANGER) == "UNAVAILABLE"


@pytest.mark.parametrize(
    ("name", "read", "change"),
    [
        ("analyst", "OK", "PERMISSION_DENIED"),  # by its common name
        ("loader", "OK", "NOT_FOUND"),  # by an alternative name
        ("unlisted", "UNAUTHENTICATED", "UNAUTHENTICATED"),
    ],
)
def test_a_client_certificate_has_the_role_of_its_name(secured, authority, name, read, change):
    with connect(secured.address, authority.credentials(*authority.issue(name))) as channel:
        assert outcome(channel, READ) == read
        assert outcome(channel, CHANGE, b"\n\x01g") == change


def test_another_authoritys_certificate_is_refused(secured, authority, tmp_path):
    foreign = Authority(tmp_path).issue("loader")
    with connect(secured.address, authority.credentials(*foreign)) as channel:
        assert outcome(channel, READ) == "UNAVAILABLE"


def test_the_command_presents_either_credential(secured, authority):
    certificate, key = authority.issue("analyst")
    status = ["--tls-ca", authority.certificate, "status"]
    secured.run(*status, env={"TILEGRAPH_TOKEN": READER})
    secured.run("--tls-cert", certificate, "--tls-key", key, *status)
    assert "credential" in secured.run(*status, expect=1).stderr


def test_tokens_and_certificates_reload_unless_they_are_broken(start_server, tmp_path):
    old, new = Authority(tmp_path / "old"), Authority(tmp_path / "new")
    security_flags(old.folder, old, f"read token {READER}")
    security_flags(new.folder, new, f"read token {CHANGER}")
    # As the kubelet updates a secret: by turning a link to another folder.
    current = tmp_path / "current"
    current.symlink_to(old.folder)
    (tmp_path / "next").symlink_to(new.folder)
    server = start_server(
        f"--tls-cert={current}/server.crt",
        f"--tls-key={current}/server.key",
        f"--access-file={current}/access",
    )

    def on_a_new_connection():
        with connect(server.address, new.credentials()) as channel:
            return outcome(channel, READ, token=CHANGER)

    with connect(server.address, old.credentials()) as channel:
        assert outcome(channel, READ, token=READER) == "OK"
        assert on_a_new_connection() == "UNAVAILABLE"
        os.replace(tmp_path / "next", current)
        eventually(lambda: on_a_new_connection() == "OK")
        assert outcome(channel, READ, token=READER) == "UNAUTHENTICATED"

    with (current / "access").open("a") as file:
        file.write(f"\nraed token {READER}")
    (current / "server.key").write_text((old.folder / "server.key").read_text())
    eventually(lambda: "line 2" in server.log and "cannot use --tls-key" in server.log)
    assert on_a_new_connection() == "OK"
    assert READER not in server.log and CHANGER not in server.log


def test_tokens_work_without_tls_on_loopback(start_server, tmp_path):
    (tmp_path / "access").write_text(ACCESS)
    with connect(start_server("--access-file", tmp_path / "access").address) as channel:
        assert outcome(channel, READ) == "UNAUTHENTICATED"
        assert outcome(channel, READ, token=READER) == "OK"


def test_files_that_cannot_be_used_stop_the_start(start_server, tmp_path):
    authority = Authority(tmp_path)
    flags = security_flags(tmp_path, authority, ACCESS)
    (tmp_path / "certificates").write_text(CERTIFICATES)
    for flag, complaint in [
        (f"--tls-key={authority.issue('other')[1]}", "cannot use --tls-key"),
        (f"--tls-cert={tmp_path}/absent", "No such file"),
        (f"--tls-client-ca={tmp_path}/access", "cannot use --tls-client-ca"),
        (f"--access-file={tmp_path}/absent", "No such file"),
        (f"--access-file={tmp_path}/certificates", "no --tls-client-ca"),
    ]:
        server = start_server(*flags, flag, wait=False)
        assert server.process.wait(120) == 1 and complaint in server.log
