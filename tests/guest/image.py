"""Build the guest's disk and kernel with mmdebstrap, once for each recipe."""

from __future__ import annotations

import hashlib
import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

CACHE = Path(__file__).resolve().parents[2] / ".cache" / "guest"
RECIPE = Path(__file__).with_name("customize.sh")
PACKAGES = (
    "linux-image-cloud-amd64 tiny-initramfs systemd systemd-sysv udev dbus dbus-user-session libpam-systemd "
    "openssh-server sudo polkitd kmod procps iproute2 numactl python3"
)


def build() -> Path:
    """Return a folder that holds `disk.raw`, `vmlinuz`, `initrd.img` and the SSH keys."""
    if platform.machine() != "x86_64" or os.geteuid() != 0:
        raise SystemExit("The guest's image can be built only as root on x86_64 Debian.")
    suite = os.environ.get("MUSTER_GUEST_SUITE") or platform.freedesktop_os_release()["VERSION_CODENAME"]
    digest = hashlib.sha256(RECIPE.read_bytes() + Path(__file__).read_bytes()).hexdigest()[:12]
    image = CACHE / f"{suite}-{digest}"
    if not image.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            _assemble(suite, Path(scratch, "image"))
            for outdated in CACHE.glob(f"{suite}-*"):
                shutil.rmtree(outdated)
            Path(scratch, "image").rename(image)
    return image


def _assemble(suite: str, image: Path) -> None:
    image.mkdir()
    for key in ("user_key", "host_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", image / key], check=True)
    # The tree lies outside the clone, where apt's own user can reach it and no linter walks into it.
    with tempfile.TemporaryDirectory(prefix="muster-guest-") as tree:
        Path(tree).chmod(0o755)
        options = ["--variant=essential", f"--include={PACKAGES}", "--dpkgopt=force-unsafe-io"]
        options += ["--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/locale/*"]
        subprocess.run(["mmdebstrap", *options, f"--customize-hook={RECIPE}", suite, tree], cwd=image, check=True)
        subprocess.run(["mkfs.ext4", "-q", "-d", tree, image / "disk.raw", "2G"], check=True)


if __name__ == "__main__":
    print(build())
