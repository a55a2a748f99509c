"""Install programs from conda-forge: `conda.py PREFIX SPEC...`."""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler


async def install(prefix: Path, specs: list[str]) -> None:
    # A cache beside the prefix: files are hard-linked from it, and nothing is left in $HOME.
    with tempfile.TemporaryDirectory(dir=prefix.parent) as cache:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=Path(cache, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, Path(cache, "packages"), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
