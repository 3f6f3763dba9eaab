"""The job under test: ranks that load a checkpoint as a stock script does, and then save when they are told to.

Usage: saver.py LAYOUT [--resume [PATH]]

Without --resume, only the Trainer looks for a checkpoint. It takes the folder with the highest number, whole or not.
"""

import json
import os
import shutil
import socket
import sys
import time
from pathlib import Path

from tools.chaos.checkpoints.layouts import LAST_FILE, STEPS_A_SAVE, File, Layout, Save, files_of, folder_of, save_in
from tools.chaos.rank import FOLDER, GANG, RANK, STEP, WORLD, Life, all_reduce, connect

OUTPUT = Path(os.environ["MUSTER_OUTPUT"])
LAYOUT = Layout(sys.argv[1])
KEPT = 2


def tell(what: str, step: int, detail: str = "") -> None:
    event = {"what": what, "gang": GANG, "rank": RANK, "world": WORLD, "step": step, "detail": detail}
    with (FOLDER / "events").open("a") as events:
        events.write(json.dumps({**event, "at": time.monotonic()}) + "\n")


def numbered_folders() -> list[Path]:
    return sorted(OUTPUT.glob("*-[0-9]*"), key=lambda folder: int(folder.name.rpartition("-")[2]))


def folder_to_load() -> Path | None:
    if sys.argv[2:]:
        return Path(sys.argv[3]) if sys.argv[3:] else OUTPUT
    return next(reversed(numbered_folders()), None) if LAYOUT is Layout.TRAINER else None


def load(folder: Path) -> Save:
    save = save_in((folder / LAST_FILE[LAYOUT]).read_bytes())
    if save is None:
        raise ValueError(f"{folder / LAST_FILE[LAYOUT]} is torn")
    for file in files_of(LAYOUT, save):
        is_needed = not file.name.startswith("rng_state") or file.rank == RANK
        if is_needed and (folder / file.name).read_bytes() != file.content:
            raise ValueError(f"{folder / file.name} is torn, or of another save")
    return save


def resume() -> int:
    try:
        folder = folder_to_load()
        save = load(folder) if folder else Save("", 0, 0)
    except (OSError, ValueError) as error:
        tell("refused", 0, str(error))
        raise
    tell("started", save.step, save.gang)
    return save.step


def write(folder: Path, file: File, step: int) -> None:
    """Told to halt in this file, the rank stays there with half of it written."""
    halt, path = FOLDER / f"{GANG}.halt", folder / file.name
    target = folder / ".metadata.tmp" if file.name == ".metadata" else path
    with target.open("wb", buffering=0) as output:
        output.write(file.content[: len(file.content) // 2])
        if halt.exists() and halt.read_text() == file.name:
            tell("halted", step)
            time.sleep(3600)
        output.write(file.content[len(file.content) // 2 :])
    if target != path:
        target.rename(path)


def save(step: int, peers: list[socket.socket]) -> None:
    folder, files = OUTPUT / folder_of(LAYOUT, step), files_of(LAYOUT, Save(GANG, step, WORLD))
    tell("began", step)
    folder.mkdir(exist_ok=True)
    for file in files:
        if file.name == ".metadata":  # The Trainer has no such barrier.
            all_reduce(peers, 0)
        if file.rank == RANK:
            write(folder, file, step)
    tell("saved", step)
    all_reduce(peers, 0)
    if LAYOUT is Layout.TRAINER and RANK == 0:  # save_total_limit
        for old in numbered_folders()[:-KEPT]:
            shutil.rmtree(old)


def main() -> None:
    life, step, peers = Life(), resume(), connect()
    goal, finish, ticks = FOLDER / f"{GANG}.goal", FOLDER / f"{GANG}.finish", 0
    while not all_reduce(peers, finish.exists()):
        if all_reduce(peers, goal.exists() and int(goal.read_text()) > step):
            for done in range(step + 1, step + STEPS_A_SAVE + 1):
                print(f"step {done} loss {1 / done:.4f}", flush=True)
            step += STEPS_A_SAVE
            save(step, peers)
        ticks += 1
        life.note(said=ticks)
        time.sleep(STEP)
    life.note(finished=True)


if __name__ == "__main__":
    main()
