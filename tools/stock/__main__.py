"""Run unchanged training scripts through three faults in the lab, and check where each attempt resumes."""

import argparse
import sys
from pathlib import Path

from tools.lab.engine import LabError
from tools.lab.lab import Lab
from tools.stock.scripts import CLONED, RECIPES, Script, recipe
from tools.stock.trial import python_path, run_undisturbed, run_with_faults
from tools.stock.verdict import STARTS


def _passes(lab: Lab, script: Script) -> bool:
    python_path(lab, script)
    try:
        with lab.reserved():
            undisturbed = run_undisturbed(lab, script)
        with lab.reserved():
            found = run_with_faults(lab, script, undisturbed)
    except LabError as error:
        found = [str(error)]
    weights = "equal those of a run with no fault" if script.restores_everything else "were not compared"
    passed = f"all ranks began at steps {', '.join(map(str, STARTS.values()))}; the final weights {weights}"
    print("\n".join(f"{script.name}: {text}" for text in found or [passed]), flush=True)
    return not found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.stock", description=__doc__)
    parser.add_argument("clones", nargs="?", type=Path, help="a folder with your clones of nanoGPT and transformers")
    parser.add_argument("--only", nargs="+", choices=[*CLONED, *RECIPES], help="default: the clones, else the recipes")
    options = parser.parse_args()
    scripts = []
    for name in options.only or (CLONED if options.clones else RECIPES):
        if name in RECIPES:
            scripts.append(recipe(name))
            continue
        folder, make = CLONED[name]
        if not (options.clones and (options.clones / folder).is_dir()):
            parser.error(f"{name} needs a folder that has a clone named {folder}")
        scripts.append(make(options.clones / folder))
    lab = Lab.from_environment()
    failed = [script for script in scripts if not _passes(lab, script)]
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(str(error))
