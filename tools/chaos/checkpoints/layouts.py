"""The files of a save, as torch's DCP, Hugging Face's Trainer and `torch.save` lay them out. Pure, and without torch.

A file's bytes follow from its name and its save, and hold the save's mark. So a reader can tell a torn or foreign file.
"""

import io
import json
import pickle
import random
import re
import struct
import zipfile
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

STEPS_A_SAVE = 10
LARGE = 400_000
"""The bytes of a file with weights."""
_MARK = re.compile(rb"<<(\S+) (\d+) (\d+)>>")


class Layout(StrEnum):
    DCP = "DCP"
    TRAINER = "Trainer"
    ZIP = "torch.save"


@dataclass(frozen=True)
class Save:
    gang: str
    step: int
    world: int

    @property
    def mark(self) -> str:
        return f"<<{self.gang} {self.step} {self.world}>>"


class File(NamedTuple):
    name: str
    rank: int
    content: bytes


def save_in(content: bytes) -> Save | None:
    found = _MARK.search(content)
    return Save(found[1].decode(), int(found[2]), int(found[3])) if found else None


def folder_of(layout: Layout, step: int) -> str:
    return {Layout.DCP: f"step-{step}", Layout.TRAINER: f"checkpoint-{step}", Layout.ZIP: "."}[layout]


LAST_FILE = {Layout.DCP: ".metadata", Layout.TRAINER: "trainer_state.json", Layout.ZIP: "ckpt.pt"}


def files_of(layout: Layout, save: Save) -> list[File]:
    """In the order in which they are written."""
    ranks = range(save.world)
    if layout is Layout.ZIP:
        return [_zip("ckpt.pt", 0, save, LARGE)]
    if layout is Layout.DCP:
        shards = [_zip(f"__{rank}_0.distcp", rank, save, LARGE) for rank in ranks]
        places = [{"relative_path": shard.name, "offset": 0, "length": len(shard.content)} for shard in shards]
        return [*shards, File(".metadata", 0, pickle.dumps({"storage_data": places, "mark": save.mark}, 4))]
    tensors = {"weight": {"dtype": "U8", "shape": [LARGE], "data_offsets": [0, LARGE]}}
    header = json.dumps({"__metadata__": {"mark": save.mark}, **tensors}).encode()
    return [
        File("model.safetensors", 0, struct.pack("<Q", len(header)) + header + _noise(save.mark, LARGE)),
        *(_zip(name, 0, save, 5000) for name in ("training_args.bin", "optimizer.pt", "scheduler.pt")),
        *(_zip(f"rng_state_{rank}.pth", rank, save, 5000) for rank in ranks),
        File("trainer_state.json", 0, json.dumps({"global_step": save.step, "mark": save.mark}).encode()),
    ]


def _noise(seed: str, size: int) -> bytes:
    return random.Random(seed).randbytes(size)


def _zip(name: str, rank: int, save: Save, size: int) -> File:
    parts = {
        "data.pkl": pickle.dumps({"iter_num": save.step, "mark": save.mark}, 2),
        "byteorder": b"little",
        "data/0": _noise(name + save.mark, size),
        "version": b"3\n",
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for part, content in parts.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{part}"), content)
    return File(name, rank, buffer.getvalue())
