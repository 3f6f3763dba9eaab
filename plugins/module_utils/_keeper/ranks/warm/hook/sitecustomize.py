"""Python imports this as it starts in the warm process. The import ends only in the ranks, which are forked within it.

So Python itself goes on to find, read and run the program, exactly as it does in a cold rank.
"""

# It has no AnsibleModule to print or exit through.
# pylint: disable=ansible-bad-function

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))


def _serve(channel: int) -> None:
    """Our modules stay out of sys.modules, so that they and the program's own files cannot hide each other."""
    path = [entry for entry in sys.path if entry != _HERE]
    # No file can hide a built-in module, and before Python 3.10 a second `atexit` would drop the hooks of the first.
    known, keeps_no_bytecode = {*sys.modules, *sys.builtin_module_names}, sys.dont_write_bytecode
    library = os.path.dirname(os.__file__)
    our_path = [_HERE.rpartition("/muster_node/")[0], *sorted(path, key=lambda entry: not entry.startswith(library))]
    # In a container the user may be root, and the job's owner must be able to remove the code.
    sys.path[:], sys.dont_write_bytecode = our_path, True
    process = __import__("muster_node._keeper.ranks.warm.process", fromlist=["*"])
    our_modules = {name: sys.modules.pop(name) for name in {*sys.modules} - known}
    sys.path[:], sys.dont_write_bytecode = path, keeps_no_bytecode
    process.serve(channel, our_path, our_modules)


if __name__ == "sitecustomize":
    try:
        _verb, _number = os.environ.pop("_MUSTER_WARM").split()
        if _verb == "exit":
            os._exit(int(_number))
        _this = sys.modules.pop("sitecustomize")
        _serve(int(_number))
    except BaseException as _error:  # noqa: BLE001 - Python would print it, and then run the program
        try:
            sys.excepthook(type(_error), _error, _error.__traceback__)
            sys.stderr.flush()
        finally:
            os._exit(1)
    if "sitecustomize" not in sys.modules:
        raise ImportError(name="sitecustomize")  # which tells Python that the program has none of its own
