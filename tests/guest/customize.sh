#!/bin/sh
# mmdebstrap's last hook: turns the tree at $1 into the guest. The working directory is the image's folder.
set -eu
tree=$1

chown root: "$tree"

# admin has sudo; plain has no way to root.
for user in root admin plain; do
    home=/root
    if [ "$user" != root ]; then
        home=/home/$user
        chroot "$tree" useradd --create-home --shell /bin/bash --password '*' "$user"
    fi
    install -D -m 600 user_key.pub "$tree$home/.ssh/authorized_keys"
    chroot "$tree" chown -R "$user:" "$home/.ssh"
done
echo 'admin ALL=(ALL) NOPASSWD: ALL' >"$tree/etc/sudoers.d/admin"
rm "$tree"/etc/ssh/ssh_host_*
install -m 600 host_key "$tree/etc/ssh/ssh_host_ed25519_key"
echo 'HostKey /etc/ssh/ssh_host_ed25519_key' >"$tree/etc/ssh/sshd_config.d/guest.conf"

echo guest >"$tree/etc/hostname"
echo '127.0.0.1 localhost guest' >"$tree/etc/hosts"
: >"$tree/etc/resolv.conf"
printf '[Match]\nName=eth0\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\n' >"$tree/etc/systemd/network/eth0.network"
chroot "$tree" systemctl enable systemd-networkd.service
chroot "$tree" systemctl mask systemd-networkd-wait-online.service getty.target e2scrub_reap.service timers.target

# The strictest logout that a site can choose.
mkdir -p "$tree/etc/systemd/logind.conf.d"
printf '[Login]\nKillUserProcesses=yes\nRemoveIPC=yes\nUserStopDelaySec=0\n' >"$tree/etc/systemd/logind.conf.d/guest.conf"

# polkit lets users turn lingering on for themselves. Refusing admin makes that user take the way through sudo.
echo 'polkit.addRule(function (action, subject) { if (subject.user == "admin") return polkit.Result.NO; });' \
    >"$tree/etc/polkit-1/rules.d/10-guest.rules"

version=$(ls "$tree/lib/modules")
chroot "$tree" mktirfs -o /boot/guest.img -m no -M no --include-modules=virtio_pci,virtio_blk,ext4 "$version"
install -m 644 "$tree/boot/vmlinuz-$version" vmlinuz
install -m 644 "$tree/boot/guest.img" initrd.img
