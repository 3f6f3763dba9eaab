"""Build the guest's disk and kernel with mmdebstrap, once for each recipe and for all work trees."""

import fcntl
import hashlib
import os
import platform
import subprocess
import tempfile
from pathlib import Path

from tools.lab.image import SUITE
from tools.lab.lab import Lab

RECIPE = Path(__file__).with_name("customize.sh")
PACKAGES = (
    "linux-image-cloud-amd64 tiny-initramfs systemd systemd-sysv udev dbus dbus-user-session libpam-systemd "
    "openssh-server sudo polkitd kmod procps iproute2 numactl python3 openmpi-bin"
)


def build() -> Path:
    """Return a folder that holds `disk.raw`, `vmlinuz`, `initrd.img` and the SSH keys."""
    if platform.machine() != "x86_64":
        raise SystemExit("The guest's image can be built only on x86_64.")
    cache = Lab.from_environment().cache
    digest = hashlib.sha256(RECIPE.read_bytes() + PACKAGES.encode()).hexdigest()[:12]
    image = cache / f"guest-{SUITE}-{digest}"
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "guest.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                _assemble(Path(scratch, "image"))
                Path(scratch, "image").rename(image)
    return image


def _assemble(image: Path) -> None:
    def as_root(*argv: str | Path) -> None:
        subprocess.run([*(["sudo"] if os.geteuid() else []), *argv], cwd=image, check=True)

    image.mkdir()
    for key in ("user_key", "host_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", image / key], check=True)
    (image / "disk.raw").touch()
    # The tree lies outside the clone, where apt's own user can reach it and no linter walks into it.
    tree = Path(tempfile.mkdtemp(prefix="muster-guest-"))
    try:
        tree.chmod(0o755)
        options = ["--quiet", "--variant=essential", f"--include={PACKAGES}", "--dpkgopt=force-unsafe-io"]
        options += ["--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-exclude=/usr/share/locale/*"]
        as_root("mmdebstrap", *options, f"--customize-hook={RECIPE}", SUITE, tree)
        as_root("/sbin/mkfs.ext4", "-q", "-d", tree, "disk.raw", "2G")
    finally:
        as_root("rm", "-rf", "--one-file-system", tree)
