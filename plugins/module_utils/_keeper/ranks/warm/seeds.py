"""The global random generators of Python, numpy and torch.

A cold rank's begin at random, so each fork must seed them anew. But where an import has seeded one, as a project's
configuration may, a cold rank has that seed, and so must a fork.
"""

from __future__ import annotations

import _random
import contextlib
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

_WORDS = 624
"""In the state of a Mersenne Twister, which is renewed after so many draws."""
_MOST_RENEWALS = 2000


def _twister(state: Any) -> tuple[int, ...]:
    return tuple(map(int, state[1][:_WORDS]))


_STATE_OF: dict[str, Callable[[Any], Any]] = {
    "random": lambda module: _twister(module.getstate()),
    "numpy.random": lambda module: _twister(module.get_state()),
    "torch": lambda module: module.initial_seed(),
}
_POSITION_OF: dict[str, Callable[[Any], Any]] = {
    "random": lambda module: module.getstate(),
    "numpy.random": lambda module: (module.get_state()[1].tobytes(), module.get_state()[2]),
    "torch": lambda module: module.get_rng_state().tolist(),
}
"""Each draw changes it."""


class Seeds:
    def __init__(self) -> None:
        self._first: dict[str, Any] = {}
        self._unseeded: list[str] = []
        self._python_state: Any = None
        self._marks: dict[str, Any] = {}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        for name in _STATE_OF:
            self._note(name)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
        self._unseeded = [name for name, first in self._first.items() if _follows(_state(name), first)]
        if "random" in self._first and "random" not in self._unseeded:
            self._python_state = sys.modules["random"].getstate()

    def mark(self) -> None:
        self._marks = {name: _POSITION_OF[name](sys.modules[name]) for name in self._first}

    def has_drawn_by_chance(self) -> bool:
        """Whether numbers have been drawn since `mark`, from a generator that no import has seeded."""
        moved = (name for name, mark in self._marks.items() if _POSITION_OF[name](sys.modules[name]) != mark)
        return any(_follows(_state(name), self._first[name]) for name in moved)

    def renew(self) -> None:
        """In a rank. Python seeds its own generator in every fork."""
        if self._python_state:
            sys.modules["random"].setstate(self._python_state)
        if "numpy.random" in self._unseeded:
            sys.modules["numpy.random"].seed()
        if "torch" in self._unseeded:  # those of the GPUs are seeded when CUDA starts
            sys.modules["torch"].default_generator.seed()

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        """As a finder of modules, it notes each generator's state as soon as its module has run."""
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        specs = (finder.find_spec(name, path, target) for finder in others)
        spec = next(filter(None, specs), None) if name in _STATE_OF else None
        loader: Any = spec and spec.loader

        def run_and_note(module: Any) -> None:
            del loader.exec_module
            loader.exec_module(module)
            self._note(name)

        if loader and not isinstance(loader, type):
            loader.exec_module = run_and_note
        return spec

    def _note(self, name: str) -> None:
        state = _state(name)
        if state is not None:
            self._first.setdefault(name, state)


def _state(name: str) -> Any:
    """None if the module is not loaded, or is another of the same name."""
    with contextlib.suppress(KeyError, AttributeError, TypeError):
        return _STATE_OF[name](sys.modules[name])
    return None


def _follows(state: Any, first: Any) -> bool:
    """Whether draws alone have led from the first state to this one."""
    if state == first or not isinstance(first, tuple):
        return bool(state == first)
    generator = _random.Random()
    generator.setstate((*first, _WORDS))
    for _renewal in range(_MOST_RENEWALS):
        generator.getrandbits(32 * _WORDS)
        if generator.getstate()[:_WORDS] == state:
            return True
    return False
