"""The installed programs and the CMake package, used from outside the checkout."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tests.end_to_end.example import example
from tests.end_to_end.markdown import samples
from tests.end_to_end.operating import ROOT


@pytest.fixture(scope="module")
def build_settings(bin_dir):
    cache = (bin_dir.parent / "CMakeCache.txt").read_text()
    return dict(re.findall(r"^(\w+):\w+=(.*)", cache, re.MULTILINE))


def write_project(folder):
    """A project of examples/cpp, and of the samples in the API page as `my_program`."""
    [(_, source)], [(_, cmake)] = (samples(ROOT / "docs/api.md", kind) for kind in ("cpp", "cmake"))
    folder.mkdir()
    source = source.replace('"127.0.0.1:8001"', 'std::getenv("TILEGRAPH_SERVER")')
    (folder / "main.cc").write_text(source + "int main() { return !PrintOutputs().ok(); }\n")
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.28)\nproject(samples LANGUAGES C CXX)\n"
        f"add_executable(my_program main.cc)\n{cmake}"
        f'add_subdirectory("{ROOT}/examples/cpp" cpp)\n'
    )
    return folder


def test_samples_build_and_run_against_a_moved_install(
    build_settings, bin_dir, start_server, tmp_path, monkeypatch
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
        *(cmake, "-S", write_project(tmp_path / "project"), "-B", "example"),
        *("-G", build_settings["CMAKE_GENERATOR"], f"-DCMAKE_PREFIX_PATH={prefix};{dependencies}"),
        *(f"-D{name}={build_settings[name]}" for name in inherited),
    )
    run(cmake, "--build", "example")
    sums = run(tmp_path / "example/cpp/neighbor_sums", server.address)
    assert sums.split() == ["101", "20", "101"]

    server.run("graph", "load", "cora", *example().graph)
    server.run("model", "load", "gcn", example().models[0])
    monkeypatch.setenv("TILEGRAPH_SERVER", server.address)
    printed = np.array(run(tmp_path / "example/my_program").split(), float)
    assert example().matches(printed.reshape(2, -1), [3, 17])


@pytest.mark.parametrize("program", ["tilegraph", "tilegraph-server"])
def test_no_library_is_loaded_from_the_working_folder(bin_dir, tmp_path, program):
    (tmp_path / "libstdc++.so.6").write_text("a file that came with a dataset")
    subprocess.run([bin_dir / program, "--version"], cwd=tmp_path, check=True)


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
