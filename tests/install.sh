#!/usr/bin/env bash
# Installs rackplan outside the checkout, from the packaged crate and from git, and plans the
# two-racks example with each. The git install takes the last commit, not the working tree.
# Both builds use CARGO_TARGET_DIR if it is set, and share a temporary one if not.
set -euo pipefail

checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$scratch/target}")
export CARGO_TARGET_DIR
cd "$scratch"

# plans_the_example ROOT
plans_the_example() {
  local example=$checkout/plans/two-racks
  "$1/bin/rackplan" plan "$example/cluster.json" --out "$1/bundle" >"$1/report.txt"
  diff "$example/bundle/reassignment.json" "$1/bundle/reassignment.json"
  diff "$example/bundle/report.md" "$1/bundle/report.md"
  # These are built into the binary, so a package that left out their sources would lack them.
  test -x "$1/bundle/apply.sh"
  test -s "$1/bundle/report.html"
  echo "$1: installed, and it plans the example."
}

# Its own folder keeps the crates of earlier versions out of the way.
cargo package --manifest-path "$checkout/Cargo.toml" --workspace --locked --allow-dirty --no-verify \
  --target-dir packaging
# A registry would supply the three library crates. Here their unpacked packages stand in.
patches=()
for name in rackplan rackplan-core rackplan-io rackplan-run; do
  mkdir "$name"
  tar -xzf packaging/package/"$name"-[0-9]*.crate -C "$name" --strip-components=1 --touch
  [[ $name == rackplan ]] || patches+=(--config "patch.crates-io.$name.path='$scratch/$name'")
done
cargo install --path rackplan --root from-crate "${patches[@]}"
plans_the_example from-crate

# Cargo cannot fetch from a shallow clone, which is what CI often has.
mkdir repository
git -C "$checkout" archive HEAD | tar -x -C repository
git -C repository init -q
git -C repository add --all --force
git -C repository -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false \
  commit -q -m "The last commit's tree"
cargo install --locked --git "file://$scratch/repository" --root from-git rackplan
plans_the_example from-git
