#!/usr/bin/env bash
# Installs what packaging/dist wrote into temporary folders, and plans the packaged two-racks example
# with each and nothing else on the PATH: tests/packages.sh FOLDER. The system is not changed.
set -euo pipefail

die() { echo "packages.sh: $*" >&2; exit 1; }
(($# == 1)) || die "usage: tests/packages.sh FOLDER"
dist=$(realpath -e "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cd "$dist"
sha256sum --check --quiet SHA256SUMS
tarball=$dist/$(grep -o 'rackplan.*\.tar\.gz$' SHA256SUMS)
deb=$dist/$(grep -o 'rackplan.*\.deb$' SHA256SUMS)
cd "$scratch"

# works PREFIX
works() {
  local example=$1/share/doc/rackplan/plans/two-racks bundle
  bundle=$(mktemp -d "$scratch/bundle.XXXX")
  env -i PATH="$1/bin" rackplan plan "$example/cluster.json" --out "$bundle" >report.txt
  diff "$example/bundle/reassignment.json" "$bundle/reassignment.json"
  test -x "$bundle/apply.sh"
  test -s "$bundle/report.html"
  zgrep -q '^\.TH rackplan 1' "$1"/share/man/man1/rackplan.1*
  grep -q remove-broker "$1"/share/zsh/*/_rackplan
  grep -q remove-broker "$1/share/fish/vendor_completions.d/rackplan.fish"
  local completed
  completed=$(bash -c '. "$0"; COMP_WORDS=(rackplan compa) COMP_CWORD=1
    _rackplan rackplan compa rackplan; echo "${COMPREPLY[*]}"' "$1/share/bash-completion/completions/rackplan")
  [[ $completed == compare ]] || die "bash completes compa as '$completed'"
}

mkdir unpacked
tar -xzf "$tarball" -C unpacked --strip-components=1
works "$scratch/unpacked"
echo "The tarball plans the example."

# With a copy of this system's list of packages, dpkg checks the dependencies as it would for real.
mkdir -p root database/{info,updates}
cp /var/lib/dpkg/status database
scratch_dpkg() {
  dpkg --admindir="$scratch/database" --instdir="$scratch/root" --log=/dev/null --path-include='*' \
    --force-not-root --force-bad-path --force-script-chrootless "$@" >dpkg.log 2>&1 || die "$(tail dpkg.log)"
}
scratch_dpkg --install "$deb"
works "$scratch/root/usr"
read -r program command _ < <(sed -n 's/^ExecStart=//p' root/usr/lib/systemd/system/rackplan.service)
"root$program" "$command" -h >/dev/null || die "the systemd unit starts no command of the package"

depends=" $(dpkg-deb --field "$deb" Depends | tr , ' ') "
[[ $depends == *" tzdata "* ]] || die "the package does not depend on tzdata, which --during needs"
libraries=$(objdump -p root/usr/bin/rackplan | awk '$1 == "NEEDED" { print $2 }')
[[ $libraries == *libssl* ]] || die "OpenSSL is not among the libraries found: $libraries"
for library in $libraries; do
  owners=$(dpkg-query --search "*/$library" | sed 's/:.*//')
  grep -qwFf <(echo "$owners") <<<"$depends" || die "the package does not depend on what provides $library"
done

scratch_dpkg --purge rackplan
[[ -z $(find root -type f) ]] || die "purging the package leaves files behind"
echo "The Debian package plans the example."
