#!/usr/bin/env bash
# Checks each file in docs/examples with its usual validator, offline. tests/manual runs the
# configs and the gate's script against rackplan itself.
set -euo pipefail
cd "$(dirname "$0")/../docs/examples"

die() { echo "examples.sh: $*" >&2; exit 1; }
need() { command -v "$1" >/dev/null || die "$1 is missing. Install it with: $2"; }

need systemd-analyze "apt-get install systemd"
need promtool "apt-get install prometheus"
need kubernetes-validate "pipx install kubernetes-validate"
need actionlint "go install github.com/rhysd/actionlint/cmd/actionlint@v1.6.27"
# Without it, actionlint passes over the workflow's script in silence.
need shellcheck "apt-get install shellcheck"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# systemd-analyze wants the program to exist, and exits 0 on a key that it does not know.
sed 's|/usr/local/bin/rackplan|/bin/true|' rackplan-propose.service >"$scratch/rackplan-propose.service"
sed 's|/usr/bin/rackplan|/bin/true|' ../../packaging/rackplan.service >"$scratch/rackplan.service"
cp rackplan-propose.timer "$scratch"
complaints=$(systemd-analyze verify "$scratch"/rackplan* 2>&1) || die "$complaints"
[[ $complaints != *rackplan* ]] || die "$complaints"

promtool check rules alerts.yml
promtool test rules alerts.test.yml
kubernetes-validate --strict cronjob.yaml deployment.yaml
actionlint pull-request-gate.yml
echo "The examples are valid."
