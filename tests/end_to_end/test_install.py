"""The installed programs and the CMake package, used from outside the checkout."""

import re
import subprocess
from pathlib import Path

import pytest
from tests.end_to_end.operating import ROOT


@pytest.fixture(scope="module")
def build_settings(bin_dir):
    cache = (bin_dir.parent / "CMakeCache.txt").read_text()
    return dict(re.findall(r"^(\w+):\w+=(.*)", cache, re.MULTILINE))


def test_example_builds_and_runs_against_a_moved_install(
    build_settings, bin_dir, start_server, tmp_path
):
    def run(*command):
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    cmake = build_settings["CMAKE_COMMAND"]
    run(cmake, "--install", bin_dir.parent, "--prefix", tmp_path / "installed")
    prefix = (tmp_path / "installed").rename(tmp_path / "moved")
    server = start_server()
    assert "ready" in run(prefix / "bin" / "tilegraph", "--server", server.address, "status")
    assert "--listen" in run(prefix / "bin" / "tilegraph-server", "--help")

    dependencies = build_settings["gRPC_DIR"].partition("/lib")[0]
    inherited = ["CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER", "CMAKE_MAKE_PROGRAM"]
    run(
        *(cmake, "-S", ROOT / "examples" / "cpp", "-B", "example"),
        *("-G", build_settings["CMAKE_GENERATOR"], f"-DCMAKE_PREFIX_PATH={prefix};{dependencies}"),
        *(f"-D{name}={build_settings[name]}" for name in inherited),
    )
    run(cmake, "--build", "example")
    assert run(tmp_path / "example" / "neighbor_sums", server.address).split() == [
        "101",
        "20",
        "101",
    ]


def test_packaged_command_brings_its_own_libraries(build_settings, bin_dir, start_server, tmp_path):
    tools = Path(build_settings["CMAKE_COMMAND"]).parent
    if bin_dir != ROOT / "build" / "bin" or not (tools / "patchelf").exists():
        pytest.skip("needs the build and the dependencies that scripts/build makes")
    package = [ROOT / "scripts" / "package", "--client", "--prefix", "packed"]
    subprocess.run(package, cwd=tmp_path, check=True)
    prefix = (tmp_path / "packed").rename(tmp_path / "moved")

    (tmp_path / "edges.csv").write_text("source,target\n0,1\n")
    load = ["--server", start_server().address, "graph", "load", "g", "edges.csv"]
    result = subprocess.run(
        [prefix / "bin" / "tilegraph", *load],
        cwd=tmp_path,
        env={"LD_DEBUG": "libs"},
        capture_output=True,
        text=True,
    )
    assert "2 nodes" in result.stdout
    loaded = re.findall(r"calling init: (\S+)", result.stderr)
    assert any("libgrpc" in path for path in loaded)
    assert not [path for path in loaded if path.startswith(str(tools.parent))]
