"""The scripts: our recipes, and two from other projects. Each trains for 100 steps and saves every 20."""

import json
import pickle
import random
import shutil
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from tools.lab.lab import ROOT

STEPS, SAVE_EVERY = 100, 20
RECIPES = ("trainer", "accelerate", "lightning", "deepspeed", "dcp")
_WORDS = 64


@dataclass(frozen=True)
class Script:
    name: str
    settings: dict[str, Any]
    """Its job file."""
    fill: Callable[[Path], object]
    """Puts its source and data into an empty folder."""
    environment: dict[str, str] = field(default_factory=dict)
    packages: tuple[str, ...] = ()
    """What it needs beside the recipes' frameworks."""
    restores_everything: bool = True
    needs_cuda: bool = False
    cut_after: str = ""
    """The audit event after which a save begins to write the checkpoint itself, if that is not at once."""

    def under_witness(self, source: Path, notes: str, faults: Mapping[int, object], **variables: str) -> dict[str, Any]:
        """Fills `source`, and returns the settings that run the script under witness.py, which writes to `notes`."""
        self.fill(source)
        shutil.copy(Path(__file__).with_name("witness.py"), source)
        orders = {"folder": notes, "faults": faults, "cut_after": self.cut_after, "needs_cuda": self.needs_cuda}
        return {
            **self.settings,
            "job_source": str(source),
            "job_command": f"witness.py {self.settings['job_command']}",
            "job_env": {"WITNESS": json.dumps(orders), **variables, **self.environment},
        }


def recipe(name: str) -> Script:
    source = ROOT / "examples/frameworks"
    settings = yaml.safe_load((source / f"{name}.yml").read_text())
    del settings["job_name"]
    # Lightning writes to TMPDIR and moves the file. Across filesystems that is a copy, which a kill can tear.
    return Script(
        name,
        {**settings, "job_launcher": "torchrun" if name == "dcp" else "direct"},
        lambda folder: shutil.copytree(source, folder, dirs_exist_ok=True),
        {"TMPDIR": "/dev/shm"} if name == "lightning" else {},
        cut_after="shutil.copyfile" if name == "lightning" else "",
    )


def _tokens() -> list[int]:
    return random.Random(0).choices(range(_WORDS), weights=range(1, _WORDS + 1), k=20_000)


def nanogpt(clone: Path) -> Script:
    """It saves to out/ckpt.pt in its own source folder, and does not save the state of its random numbers."""

    def fill(folder: Path) -> None:
        for path in clone.glob("*.py"):
            shutil.copy(path, folder)
        data, tokens = folder / "data/random", _tokens()
        data.mkdir(parents=True)
        (data / "meta.pkl").write_bytes(pickle.dumps({"vocab_size": _WORDS}))
        for name in ("train.bin", "val.bin"):
            (data / name).write_bytes(struct.pack(f"<{len(tokens)}H", *tokens))

    command = f"""train.py --dataset=random --backend=gloo --compile=False --dtype=float32 --n_layer=1 --n_head=1
        --n_embd=16 --block_size=8 --batch_size=2 --gradient_accumulation_steps=3 --eval_iters=1
        --eval_interval={SAVE_EVERY} --max_iters={STEPS - 1}"""
    settings = {"job_command": " ".join(command.split()), "job_resume_args": "--init_from=resume"}
    return Script("nanoGPT", settings, fill, restores_everything=False, needs_cuda=True)


def run_clm(clone: Path) -> Script:
    def fill(folder: Path) -> None:
        shutil.copy(clone / "examples/pytorch/language-modeling/run_clm.py", folder)
        for name in ("train.txt", "validation.txt"):
            (folder / name).write_text(" ".join(f"w{token}" for token in _tokens()))
        model = {"type": "WordLevel", "vocab": {f"w{token}": token for token in range(_WORDS)}, "unk_token": "w0"}
        (folder / "words").mkdir()
        files = {
            "tokenizer.json": {"added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model},
            "tokenizer_config.json": {"tokenizer_class": "PreTrainedTokenizerFast"},
        }
        for name, content in files.items():
            (folder / "words" / name).write_text(json.dumps(content))

    command = f"""run_clm.py --model_type gpt2 --tokenizer_name words --train_file train.txt
        --config_overrides n_layer=1,n_head=1,n_embd=16,n_positions=8,vocab_size={_WORDS},bos_token_id=0,eos_token_id=0
        --validation_file validation.txt --block_size 8 --per_device_train_batch_size 2 --do_train --use_cpu
        --max_steps {STEPS} --save_steps {SAVE_EVERY} --save_total_limit 2 --output_dir @{{MUSTER_OUTPUT}}"""
    settings = {
        "job_command": " ".join(command.split()),
        "job_resume_args": "--resume_from_checkpoint @{MUSTER_CHECKPOINT}",
    }
    return Script("run_clm", settings, fill, {"HF_HUB_OFFLINE": "1"}, packages=("datasets", "evaluate"))


CLONED = {"nanoGPT": ("nanoGPT", nanogpt), "run_clm": ("transformers", run_clm)}
"""By name: the clone's folder, and what makes the script from it."""
