#!/bin/sh
# Usage: boot.sh INTERFACE GATEWAY PUBLIC_KEY
# Takes away the comforts of Docker's networks that a real cluster lacks, then becomes sshd.
set -eu

ip link set eth0 down
ip link set eth0 name "$1"
ip link set "$1" up
ip route replace default via "$2"
echo 'nameserver 127.0.0.1' >/etc/resolv.conf

echo "$3" >/etc/ssh/controller.pub
[ -e /etc/ssh/ssh_host_ed25519_key ] || ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
mkdir -p /run/sshd
exec /usr/sbin/sshd -D -e
