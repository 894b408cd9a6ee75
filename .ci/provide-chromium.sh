# shellcheck shell=bash
# Sourced by the steps that drive a browser. Installs Debian's Chromium if there is none.
if ! command -v chromium >/dev/null; then
  as_root=()
  if ((EUID != 0)); then as_root=(sudo); fi
  "${as_root[@]}" apt-get update --quiet
  "${as_root[@]}" apt-get install --quiet --yes --no-install-recommends chromium fonts-liberation
fi
