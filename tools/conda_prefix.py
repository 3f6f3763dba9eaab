"""Usage: conda_prefix.py DEST SPEC...  Installs conda-forge packages where there is no conda. Needs py-rattler."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def create(dest: str, specs: list[str]) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, dest, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create(sys.argv[1], sys.argv[2:]))
