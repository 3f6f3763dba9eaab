"""Installs conda-forge packages where there is no conda. Needs py-rattler."""

import argparse
import asyncio
import os

from rattler import VirtualPackage, install, solve


async def create(dest: str, specs: list[str], used_at: str | None) -> None:
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, dest, show_progress=False, alternative_target_prefix=used_at)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dest")
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--used-at", help="the path that the prefix will be moved to")
    arguments = parser.parse_args()
    asyncio.run(create(arguments.dest, arguments.specs, arguments.used_at))
    os._exit(0)  # On a busy machine, rattler's threads can crash an interpreter that is shutting down.
