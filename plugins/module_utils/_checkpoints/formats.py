"""Whether a file was written to its end, and at which step. A pickle's opcodes are read, and never run."""

from __future__ import annotations

import hashlib
import io
import json
import os
import pickle
import pickletools
import re
import zipfile
from dataclasses import replace
from typing import IO, Any

from .model import File
from .names import TORCH_FILE

_LARGEST_INDEX = 64 << 20
"""Of a pickle or JSON text. Tensors lie outside it."""
_LARGEST_WALKED = 8 << 20
_STEP_KEYS = ("global_step", "global_steps", "iter_num", "iteration", "step", "steps", "iter")
"""The most telling first."""
_EPOCH_KEYS = ("epoch", "epochs_run", "current_epoch", "start_epoch")
_OPTIMIZER = re.compile(r"opt(im\w*)?|param_groups")
_CONTAINERS = ("EMPTY_DICT", "EMPTY_LIST", "GLOBAL")
"""A model that is published for download keeps the optimizer's key, with None or a name."""
_SHARD = re.compile(rb"__[0-9]+_[0-9]+\.distcp")
_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    EOFError,
    OverflowError,
    RuntimeError,
    zipfile.BadZipFile,
)


def inspect(name: str, content: IO[bytes], file: File) -> File:
    """The file, with what its content shows."""
    start = content.read(4)
    content.seek(0)
    try:
        # After a power cut, a file may have its size and hold only zeros.
        if b"PK\3\4".startswith(start) or (start == bytes(4) and TORCH_FILE.fullmatch(name)):
            return _zip(content, file)
        if name.endswith(".safetensors"):
            return _safetensors(content, file)
        is_index = name.endswith((".metadata", ".json")) or (name.endswith(".pkl") and start.startswith(pickle.PROTO))
        return _index(name, content.read(), file) if is_index and file.size <= _LARGEST_INDEX else file
    except _DAMAGE:
        return replace(file, is_sound=False)


def _index(name: str, data: bytes, file: File) -> File:
    if name.endswith(".metadata"):  # DCP renames it into place
        return replace(file, is_sound=True, needs=_sorted(map(os.fsdecode, _SHARD.findall(data))))
    if name.endswith(".json"):
        return _json(name, data, file)
    try:
        return _pickle(data, file)[0]
    except _DAMAGE:  # joblib puts raw arrays between the opcodes
        return file if data.endswith(pickle.STOP) else replace(file, is_sound=False)


def _zip(content: IO[bytes], file: File) -> File:
    """An exception during `torch.save` leaves a zip that is closed, and lacks tensors."""
    with zipfile.ZipFile(content) as archive:
        entries = {entry.filename.partition("/")[2]: entry for entry in archive.infolist()}
        index = entries.get("data.pkl")
        if index is None or index.file_size > _LARGEST_INDEX or index.compress_type != zipfile.ZIP_STORED:
            return replace(file, is_sound=True)
        file, tensors = _pickle(archive.read(index), file)
    sums = sorted((name, entry.CRC) for name, entry in entries.items() if name.startswith("data"))
    same = hashlib.sha256(repr(sums).encode()).hexdigest()[:16] if index.CRC else ""
    return replace(file, is_sound=all(f"data/{key}" in entries for key in tensors), content=same)


def _pickle(data: bytes, file: File) -> tuple[File, set[str]]:
    """Also the keys of the tensors that it refers to."""
    if len(data) > _LARGEST_WALKED:
        return replace(file, is_sound=data.endswith(b".")), set()
    counts: dict[str, int] = {}
    memo: dict[Any, str] = {}
    tensors, has_optimizer, text, digits = set(), False, "", ""
    for opcode, value, _position in pickletools.genops(io.BytesIO(data)):
        kind = opcode.name
        if kind.endswith("PUT") or kind == "MEMOIZE":
            memo[len(memo) if value is None else value] = text
        elif kind != "FRAME":
            if text in _STEP_KEYS + _EPOCH_KEYS and isinstance(value, int) and ("INT" in kind or kind == "LONG1"):
                counts.setdefault(text, value)
            has_optimizer = has_optimizer or (kind in _CONTAINERS and bool(_OPTIMIZER.fullmatch(text)))
            if kind == "BINPERSID":
                tensors.add(digits)
            text = memo.get(value, "") if kind.endswith("GET") else str(value).lower() if "UNICODE" in kind else ""
            digits = text if text.isdecimal() else digits
    step, epoch = (
        next((counts[key] for key in keys if counts.get(key, -1) >= 0), None) for keys in (_STEP_KEYS, _EPOCH_KEYS)
    )
    has_state = has_optimizer or (step, epoch) != (None, None)
    return replace(
        file, is_sound=True, step=step, epoch=epoch, has_state=has_state, has_optimizer=has_optimizer
    ), tensors


def _safetensors(content: IO[bytes], file: File) -> File:
    length = int.from_bytes(content.read(8), "little")
    header = json.loads(content.read(min(length, _LARGEST_INDEX)))
    end = max((entry["data_offsets"][1] for name, entry in header.items() if name != "__metadata__"), default=0)
    return replace(file, is_sound=8 + length + end == file.size)


def _json(name: str, text: bytes, file: File) -> File:
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        # It may be written to its end, and have one value on each line, or Python's quotes.
        is_cut = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        return file if not is_cut and error.doc.rstrip().endswith(("}", "]")) else replace(file, is_sound=False)
    data = data if isinstance(data, dict) else {}
    step = next((data[key] for key in _STEP_KEYS if isinstance(data.get(key), int)), None)
    needs = _sorted(data.get("weight_map", {}).values()) if name.endswith(".index.json") else ()
    return replace(file, is_sound=True, step=step, needs=needs)


def _sorted(names: Any) -> tuple[str, ...]:
    return tuple(sorted(set(map(str, names))))
