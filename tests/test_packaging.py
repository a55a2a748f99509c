"""The distribution as users get it: outside the checkout, and as any user."""

import os
import shutil
import subprocess
import sys
import sysconfig

import psutil
import pytest

from tests.support.processes import ROOT

PROJECT = ["pyproject.toml", "README.md", "src", "sidecar", "operator"]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_importing_queuety_loads_nothing_heavy():
    loaded = python("-c", "import sys, queuety; print(*sys.modules)").split()
    assert not {"psycopg", "kopf", "kubernetes", "asyncio", "rich", "click"} & set(loaded)


def test_no_folder_shadows_the_standard_librarys_operator():
    assert not (ROOT / "operator/__init__.py").exists()
    assert not (ROOT / "tests/operator").exists()


def test_a_missing_extra_is_named():
    script = (
        "import sys; sys.modules['kopf'] = None; from queuety.cli import main; main(['operator'])"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "`operator` extra" in done.stderr and "Traceback" not in done.stderr


@pytest.fixture
def source(tmp_path):
    copy = tmp_path / "source"
    copy.mkdir()
    for name in PROJECT:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, copy)
    return copy


def wheel(source):
    python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", source / "dist", source)
    return next((source / "dist").glob("*.whl"))


def git_url(source):
    author = ["-c", "user.name=Queuety", "-c", "user.email=queuety@example.invalid"]
    for arguments in (["init", "-q"], ["add", "."], [*author, "commit", "-qm", "Copy"]):
        subprocess.run(["git", *arguments], cwd=source, check=True)
    return f"git+{source.as_uri()}"


@pytest.mark.timeout(300)
@pytest.mark.parametrize("package", [wheel, git_url])
def test_the_installed_package_runs_the_demo_and_leaves_no_process(tmp_path, source, package):
    target = tmp_path / "installed"
    python("-m", "pip", "install", "--no-deps", "--target", target, package(source))
    shutil.rmtree(source)
    # A bare environment: it borrows the dependencies, but not the checkout's path entries.
    python("-m", "venv", "--without-pip", tmp_path / "venv")
    path = os.pathsep.join([str(target), sysconfig.get_path("purelib")])
    demo = subprocess.run(
        [tmp_path / "venv/bin/python", "-m", "queuety", "demo"],
        env=os.environ | {"PYTHONPATH": path},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (demo.returncode, demo.stdout.count("right hash")) == (0, 3), demo.stdout + demo.stderr
    commands = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
    assert not [command for command in commands if str(tmp_path) in " ".join(command)]
    assert (target / "queuety_operator/py.typed").exists()
