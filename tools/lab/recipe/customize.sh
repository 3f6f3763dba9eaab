#!/bin/sh
# Runs once, inside the new image.
set -eu

useradd --uid 2001 --shell /bin/bash --password '*' --create-home --groups docker trainer
useradd --uid 2002 --shell /bin/bash --password '*' --create-home --base-dir /shared/home roamer
useradd --uid 2003 --shell /bin/bash --password '*' --create-home admin
echo 'admin ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/admin
chmod 1777 /shared

rm /etc/ssh/ssh_host_*
cat >/etc/ssh/sshd_config.d/lab.conf <<END
Port 22
Port 2222
HostKey /etc/ssh/ssh_host_ed25519_key
AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/controller.pub
PasswordAuthentication no
END
