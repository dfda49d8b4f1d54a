"""Fixtures that run the real programs: servers on free loopback ports, and the command.

TILEGRAPH_BIN names the folder with the programs (default build/bin), and TILEGRAPH_SHARED the one
with the public data (default ../shared).
"""

import contextlib
import json
import os
import re
import select
import subprocess
import urllib.request
from pathlib import Path

import numpy as np
import pytest

import tilegraph

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("TILEGRAPH_BIN", ROOT / "build" / "bin"))
SHARED = Path(os.environ.get("TILEGRAPH_SHARED", ROOT.parent / "shared"))
DEVICES = ["cpu", "cuda:0"] if Path("/dev/nvidiactl").exists() else ["cpu"]
TIMEOUT_SECONDS = 300


def run_command(*arguments, expect=0, env=None):
    """Runs `tilegraph` and checks its exit status, unless `expect` is None."""
    result = subprocess.run(
        [BIN / "tilegraph", *map(str, arguments)],
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert expect in (None, result.returncode), f"exit {result.returncode}: {result.stderr}"
    return result


class Server:
    """A running tilegraph-server. Unless `arguments` say otherwise it keeps nothing on disk."""

    def __init__(self, folder, arguments, env=None, device="cpu"):
        arguments = list(map(str, arguments))
        given = {argument.partition("=")[0] for argument in arguments}
        defaults = {
            "--listen": "127.0.0.1:0",
            "--metrics-listen": "127.0.0.1:0",
            "--device": device,
        }
        arguments += [f"{flag}={value}" for flag, value in defaults.items() if flag not in given]
        if not given & {"--data-dir", "--repository", "--in-memory"}:
            arguments.append("--in-memory")

        self.device = device
        self.address = self.metrics_address = None
        self._log = folder / "server.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [BIN / "tilegraph-server", *arguments],
                cwd=folder,
                env=os.environ | (env or {}),
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def wait_until_ready(self):
        readable, _, _ = select.select([self.process.stdout], [], [], TIMEOUT_SECONDS)
        line = self.process.stdout.readline() if readable else ""
        ready = re.search(r"ready: grpc=(\S+) metrics=(\S+)", line)
        assert ready, f"the server did not start:\n{self.log}"
        self.address, self.metrics_address = ready.groups()

    @property
    def log(self):
        return self._log.read_text()

    def metrics(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.metrics_address}/metrics") as page:
            return page.read().decode()

    def run(self, *arguments, **options):
        """Runs the command against this server, as run_command does."""
        return run_command("--server", self.address, *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def stop(self):
        """Sends SIGTERM and returns the exit status."""
        self.process.terminate()
        return self.process.wait(TIMEOUT_SECONDS)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()


@contextlib.contextmanager
def server_factory(tmp_path_factory):
    with contextlib.ExitStack() as cleanup:

        def start(*arguments, env=None, device="cpu", wait=True):
            server = Server(tmp_path_factory.mktemp("server"), arguments, env, device)
            cleanup.callback(server.kill)
            if wait:
                server.wait_until_ready()
            return server

        yield start


@pytest.fixture
def start_server(tmp_path_factory):
    """start_server(*arguments, env=None, device="cpu", wait=True): a Server for this test."""
    with server_factory(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="module")
def start_module_server(tmp_path_factory):
    """The same, for servers that the tests of one file share."""
    with server_factory(tmp_path_factory) as start:
        yield start


@pytest.fixture(scope="session", params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="session")
def server(device, tmp_path_factory):
    """One server per device, shared by all tests: use names of your own, and drop what is large."""
    with server_factory(tmp_path_factory) as start:
        yield start(device=device)


@pytest.fixture(scope="module")
def client(server):
    with tilegraph.Client(server.address) as client:
        yield client


@pytest.fixture
def write(tmp_path):
    """write(name, text or array): the path of a new file."""

    def write(name, contents):
        path = tmp_path / name
        path.write_text(contents) if isinstance(contents, str) else np.save(path, contents)
        return path

    return write


@pytest.fixture(scope="session")
def command():
    return run_command


@pytest.fixture(scope="session")
def bin_dir():
    return BIN


@pytest.fixture(scope="session")
def shared():
    """The folder whose data/ holds the public graphs."""
    if not (SHARED / "data").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs the public data in {SHARED}")
    return SHARED
