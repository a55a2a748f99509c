"""Finds PostgreSQL's programs, or installs them from conda-forge."""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from queuety.errors import ConfigurationError

OLDEST, NEWEST = 14, 18


def postgres_bin(major: int | None = None) -> Path:
    """The folder with `postgres` and `initdb`, of the given major version or any supported one."""
    for folder in _installed():
        found = _major(folder)
        if found is not None and (found == major if major else OLDEST <= found <= NEWEST):
            return folder
    return conda_prefix(f"postgresql={major or NEWEST}") / "bin"


def conda_prefix(spec: str) -> Path:
    # As root the server runs as `nobody`, who cannot read root's home.
    base = Path("/var/cache") if os.geteuid() == 0 else _user_cache()
    prefix = base / "queuety" / spec.replace("=", "-")
    done = prefix / ".complete"
    if not done.exists():
        # In a process of its own: the installer's threads can crash an interpreter's exit.
        prefix.mkdir(parents=True, exist_ok=True)
        with (prefix / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                _install_apart(spec, prefix)
                done.touch()
    return prefix


def _install_apart(spec: str, prefix: Path) -> None:
    from importlib.util import find_spec

    if find_spec("rattler") is None:
        raise ConfigurationError(
            f"found no PostgreSQL {OLDEST} to {NEWEST} to run; install one, or install Queuety "
            "with its `dev-server` extra, which fetches it"
        )
    print(f"Installing {spec} from conda-forge into {prefix} ...", file=sys.stderr)
    command = [sys.executable, "-P", "-m", __name__, spec, str(prefix)]
    outcome = subprocess.run(command, capture_output=True, text=True, umask=0o022)
    if outcome.returncode:
        cause = outcome.stderr.strip().rpartition("\n")[2]
        raise ConfigurationError(f"could not install {spec}: {cause}")


async def _install(spec: str, prefix: str) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


def _installed() -> Iterator[Path]:
    if on_path := shutil.which("postgres"):
        yield Path(on_path).resolve().parent
    yield from sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)


def _major(folder: Path) -> int | None:
    hidden = any(not parent.stat().st_mode & 0o001 for parent in folder.parents)
    if not (folder / "initdb").exists() or (hidden and os.geteuid() == 0):
        return None
    said = subprocess.run([folder / "postgres", "--version"], capture_output=True, text=True)
    version = re.search(r"\) (\d+)", said.stdout)
    return int(version[1]) if version else None


def _user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


if __name__ == "__main__":
    asyncio.run(_install(*sys.argv[1:]))
    os._exit(0)
