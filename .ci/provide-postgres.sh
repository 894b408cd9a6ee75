# shellcheck shell=bash
# Sourced by the steps that start a PostgreSQL server. Gets it from conda-forge unless it is installed.
if ! command -v initdb >/dev/null && ! compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
  if ! command -v micromamba >/dev/null; then
    echo "this step needs PostgreSQL: install it, or micromamba to get it from conda-forge" >&2
    exit 1
  fi
  if [[ -f ~/.condarc ]]; then cp ~/.condarc "$SCRATCH"; fi
  HOME="$SCRATCH" MAMBA_ROOT_PREFIX="$SCRATCH/mamba" \
    micromamba create --quiet --yes --prefix "$SCRATCH/postgres" --override-channels --channel conda-forge postgresql
  export PATH="$PATH:$SCRATCH/postgres/bin"
fi

# Started by root, the server runs as nobody, who must reach its programs and its data.
if ((EUID == 0)); then chmod o+x "$SCRATCH" "$(dirname "$SCRATCH")"; fi
