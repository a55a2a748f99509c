"""Finds promtool, or unpacks Debian's into a cache. conda-forge's Prometheus comes without it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

# Private package lists need no root, and unpacking enables no service. Debian 12 has the program
# in `prometheus`; later releases have a package for it.
_FETCH = """
mkdir -p lists/partial
apt="apt-get -qq -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD"
$apt update || true
$apt download promtool || $apt download prometheus
dpkg -x ./*.deb .
"""


def find():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "queuety"
    if found := shutil.which("promtool") or shutil.which("promtool", path=cache):
        return found
    if not shutil.which("apt-get"):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("needs promtool on PATH")
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(["sh", "-ec", _FETCH], cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, f"cannot fetch promtool; put one on PATH\n{done.stderr}"
        cache.mkdir(parents=True, exist_ok=True)
        return shutil.move(Path(folder, "usr/bin/promtool"), cache / "promtool")


def run(*arguments):
    done = subprocess.run([find(), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
