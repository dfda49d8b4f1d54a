"""Runs the scripts of bench/."""

import os
import subprocess
import sys

from tests.end_to_end.markdown import ROOT


def run_script(name, *arguments, folder, may_miss=False):
    """What it prints. If it `may_miss` a target it may end with status 1, but not for an error."""
    result = subprocess.run(
        [sys.executable, ROOT / "bench" / name, *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(ROOT / "client/python/src")},
        capture_output=True,
        text=True,
    )
    allowed = (0, 1) if may_miss else (0,)
    assert result.returncode in allowed and "Traceback" not in result.stderr, result.stderr
    return result.stdout
