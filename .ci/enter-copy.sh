# shellcheck shell=bash
# Sourced by the steps that build again. Changes to a copy of the working tree, since other steps are using dist/.
mkdir "$SCRATCH/tree"
git ls-files -z --cached --others --exclude-standard |
  tar --create --null --ignore-failed-read --files-from - | tar --extract --directory "$SCRATCH/tree"
ln -s "$PWD/node_modules" "$SCRATCH/tree/node_modules"
cd "$SCRATCH/tree" || exit
