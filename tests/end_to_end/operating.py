"""What the tests of running and deploying a server share."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import grpc
import pytest

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "deploy" / "tilegraph"
READER = "reader-0123456789abcdef"
CHANGER = "changer-0123456789abcdef"
ACCESS = f"read token {READER}\nchange token {CHANGER}\n"


def tool(name):
    """The path of a program that use_deploy_tools in scripts/common.sh provides."""
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")
    return Path(path)


def perf_analyzer_libraries():
    prefix = tool("perf_analyzer").parents[1]
    return f"{prefix}/lib:{prefix}/debian/usr/lib/x86_64-linux-gnu"


def run(program, *arguments, succeeds=True, **options):
    """The program's standard output or, where it is to fail, its standard error."""
    command = [tool(program), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
    return result.stdout if succeeds else result.stderr


def read_yaml(text):
    import yaml  # on use, so that a machine without it can run the other tests

    return [document for document in yaml.safe_load_all(text) if document]


def render(*settings):
    """The objects that the chart makes of these values."""
    return read_yaml(run("helm", "template", "test", CHART, *(f"--set={s}" for s in settings)))


@contextlib.contextmanager
def running(command, log, **options):
    with log.open("a") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, what="a condition"):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(0.05)
    return result


def http(request, tls=None):
    """The status and the body; status 0 if nothing answers."""
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    try:
        with opener.open(request, timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError as error:
        return 0, str(error)


def connect(address, credentials=None):
    """A new connection, without the retries and the checks of tilegraph's own client."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    if credentials is None:
        return grpc.insecure_channel(address, options)
    return grpc.secure_channel(address, credentials, options)


def outcome(channel, path, request=b"", token=None):
    """The name of the call's status code."""
    metadata = [("authorization", f"Bearer {token}")] if token else []
    try:
        list(channel.stream_stream(path)(iter([request]), metadata=metadata, timeout=60))
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def is_serving(channel, service=""):
    request = b"\n" + bytes([len(service)]) + service.encode()  # HealthCheckRequest
    return channel.unary_unary("/grpc.health.v1.Health/Check")(request) == b"\x08\x01"


class Authority:
    """A certificate authority, whose certificates are good for 127.0.0.1."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.certificate, self._key = self._make("ca")

    def issue(self, name):
        """The paths of a new certificate and its key."""
        signer = ["-CA", self.certificate, "-CAkey", self._key]
        names = f"subjectAltName=IP:127.0.0.1,DNS:{name}.test"
        return self._make(name, *signer, "-addext", names, "-addext", "basicConstraints=CA:FALSE")

    def credentials(self, certificate=None, key=None):
        files = (self.certificate, key, certificate)
        return grpc.ssl_channel_credentials(*(file and file.read_bytes() for file in files))

    def _make(self, name, *options):
        certificate, key = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-keyout", key]
        subject = ["-subj", f"/CN={name}", "-days", 1]
        run("openssl", "req", "-x509", *new_key, *subject, "-out", certificate, *options)
        return certificate, key
