"""Writes checkpoints as the frameworks do, without them. Each file has a later time than the last."""

import io
import itertools
import json
import os
import pickle
import re
import zipfile

_TIMES = itertools.count(1_700_000_000)


def train():
    """Saves are much further apart than the files of one save."""
    for _second in range(200):
        next(_TIMES)


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(data)
    os.utime(path, (next(_TIMES),) * 2)
    return path


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def torch_zip(step, padding=0, /, **keys):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(zipfile.ZipInfo("archive/data.pkl"), pickle.dumps(keys, 2))
        archive.writestr(zipfile.ZipInfo("archive/data/0"), f"<{step}>".encode() + bytes(padding))
    return data.getvalue()


def step_in(path):
    return int(re.search(rb"<([0-9]+)>", path.read_bytes())[1])


def single(folder, step, name="ckpt.pt", *, torn=False, padding=0):
    data = torch_zip(step, padding, optimizer={}, iter_num=step)
    return write(folder / name, data[: len(data) // 2] if torn else data)


def trainer(folders, step, *, until=None, padding=0):
    """`folders` has each rank's output folder. The save ends before the file `until`."""
    header = json.dumps({"w": {"data_offsets": [0, 4]}}).encode()
    files = [
        (0, "config.json", b"{}"),
        (0, "model.safetensors", len(header).to_bytes(8, "little") + header + b"1234"),
        (0, "training_args.bin", torch_zip(step)),
        (0, "optimizer.pt", torch_zip(step, padding, param_groups=[])),
        (0, "trainer_state.json", json.dumps({"global_step": step}).encode()),
        *((rank, f"rng_state_{rank}.pth", torch_zip(step)) for rank in range(len(folders))),
    ]
    for rank, name, data in itertools.takewhile(lambda each: each[1] != until, files):
        write(folders[rank] / f"checkpoint-{step}" / name, data)


def dcp(folders, step, name="state", ranks=None, *, finish=True):
    for rank in range(len(folders)) if ranks is None else ranks:
        write(folders[rank] / name / f"__{rank}_0.distcp", f"<{step}>".encode())
    if finish:
        write(folders[0] / name / ".metadata", pickle.dumps([f"__{rank}_0.distcp" for rank in range(len(folders))]))


def deepspeed(folders, step, *, finish=True):
    write(folders[0] / f"global_step{step}/mp_rank_00_model_states.pt", torch_zip(step, global_steps=step))
    for rank, folder in enumerate(folders):
        write(folder / f"global_step{step}/zero_pp_rank_{rank}_mp_rank_00_optim_states.pt", torch_zip(step))
    if finish:
        write(folders[0] / "latest", f"global_step{step}".encode())


def accelerate(folders, step, *, finish=True):
    write(folders[0] / f"step_{step}/pytorch_model.bin", torch_zip(step))
    write(folders[0] / f"step_{step}/optimizer.bin", torch_zip(step))
    for rank, folder in enumerate(folders if finish else folders[:-1]):
        write(folder / f"step_{step}/random_states_{rank}.pkl", torch_zip(step))
