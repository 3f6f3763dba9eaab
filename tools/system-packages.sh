#!/usr/bin/env bash
# Usage: system-packages.sh LIST
# Installs those Debian packages of the list that are missing. Needs root only if there are some.
set -euo pipefail

missing=()
while read -r package; do
    # Docker's own packages conflict with Debian's, and serve as well.
    if [[ $package == docker.io ]] && PATH=$PATH:/usr/sbin command -v dockerd >/dev/null; then continue; fi
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done < <(grep -Ev '^(#|$)' "$1")
((${#missing[@]})) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
((EUID == 0)) || apt=(sudo "${apt[@]}")
"${apt[@]}" update
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}"
# From Debian 13 on, the client is a package of its own.
command -v docker >/dev/null || "${apt[@]}" install --yes --no-install-recommends docker-cli
