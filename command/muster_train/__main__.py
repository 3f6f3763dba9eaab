"""Makes Ansible use the collection that was installed with the command, and runs the command."""

import gc
import warnings
from pathlib import Path


def main() -> None:
    gc.disable()  # the imports leave no garbage, and looking for it would take a fifth of their time
    warnings.filterwarnings("ignore", module=r"ansible\.|cryptography\.")
    from ansible.plugins.loader import init_plugin_loader  # noqa: PLC0415, TID251 - nothing of ours imports before it

    # Otherwise a copy in ~/.ansible/collections would win, which may be another release.
    init_plugin_loader([str(Path(__file__).parent.parent)])
    from ._verbs import muster  # noqa: PLC0415 - it needs the line above

    gc.freeze()
    gc.enable()
    muster(prog_name="muster")


if __name__ == "__main__":
    main()
