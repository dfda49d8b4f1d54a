"""examples/java, built from the proto files and run against the real server."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest


def test_prints_both_products(server, pytestconfig):
    if not (shutil.which("javac") and shutil.which("grpc_java_plugin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "needs the packages of examples/java/install-packages"
        )
    script = pytestconfig.rootpath / "examples/java/run"
    printed = subprocess.check_output([script, server.address], text=True, timeout=300)

    a = np.array([[1, 0, 2, 0], [0, 0, 0, 0], [0, 3, 4, 5]])
    b = np.array([[6, 0], [0, 7], [8, 0], [0, 0.5]])
    lines = [json.loads(line) if "[" in line else line for line in printed.splitlines()]
    assert lines == ["A * A^T", *(a @ a.T).tolist(), "A * B", *(a @ b).tolist()]
    assert "java-example" not in server.run("graph", "list").stdout
