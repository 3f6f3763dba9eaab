"""Start or remove the lab that MUSTER_LAB and MUSTER_LAB_DIR name."""

import argparse
import shutil
import subprocess
import sys

from tools.lab.engine import LabError
from tools.lab.lab import Lab


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.lab", description=__doc__)
    parser.add_argument("action", choices=["up", "down"])
    parser.add_argument("--inventory", help="also write the lab's inventory to this file")
    options = parser.parse_args()
    lab = Lab.from_environment()
    if options.action == "down":
        for each in (lab, *lab.siblings()):
            each.down()
        return
    lab.up()
    if options.inventory:
        shutil.copyfile(lab.inventory_file, options.inventory)
    print(f"The lab is up.\n  ansible-playbook playbooks/fsdp.yml -i {lab.inventory_file}")
    print(f"  ssh -F {lab.ssh_config} node1")


if __name__ == "__main__":
    try:
        main()
    except (LabError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
