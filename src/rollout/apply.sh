#!/usr/bin/env bash
# Runs the plan in this folder with Kafka's own tools. Stop it and run it again at any point.
# `rackplan status` looks at the cluster and decides each step; this script carries it out.
set -euo pipefail

usage() {
  cat <<'USAGE'
Usage: apply.sh --bootstrap-server HOST:PORT [OPTION...]

  --command-config FILE    Client properties, as Kafka's tools take them
  --throttle RATE          Use this throttle, such as 50MB/s, in place of the plan's
  --stop-after-batch [N]   Stop after the next batch, or after batch N
  --until HH:MM            Start no batch that would end after this local time
  --accept-risk            Run a plan although its report names risks
  --abort                  Cancel what is moving and restore those replica lists
  --rollback               Undo the plan in throttled batches
  --racks ID=RACK,...      The racks that the plan was given, if it was
  --max-disk-fill PERCENT  Use this fill limit in place of the plan's
  --poll SECONDS           How often to look at the cluster [default: 10]

Needs rackplan and Kafka's tools on PATH, or RACKPLAN and KAFKA_HOME set.
Pause any other balancer first.
USAGE
}

say() { printf '%s %s\n' "$(date +%T)" "$*" >&2; }
die() { say "error: $*"; exit 1; }
misuse() { printf 'error: %s\n\n' "$*" >&2; usage >&2; exit 2; }

bundle=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
rackplan=${RACKPLAN:-rackplan}
server='' config='' poll=10
status=(status "--plan=$bundle") choices=(--step=1)

while (($#)); do
  option=$1
  shift
  case $option in
    --*=*) set -- "${option%%=*}" "${option#*=}" "$@" ;;
    -h | --help) usage; exit ;;
    --abort | --rollback | --accept-risk) choices+=("$option") ;;
    --stop-after-batch)
      if [[ ${1:-} =~ ^[0-9]+$ ]]; then option+="=$1"; shift; fi
      choices+=("$option") ;;
    --bootstrap-server | --command-config | --throttle | --until | --racks | --max-disk-fill | --poll)
      [[ -n ${1:-} ]] || misuse "$option needs a value"
      case $option in
        --bootstrap-server) server=$1 ;;
        --command-config) config=$1 ;;
        --poll) poll=$1 ;;
      esac
      case $option in
        --until) choices+=("$option=$1") ;;
        --poll) ;;
        *) status+=("$option=$1") ;;
      esac
      shift ;;
    *) misuse "unknown option $(printf %q "$option")" ;;
  esac
done
[[ -n $server ]] || misuse "--bootstrap-server is required"
[[ $poll =~ ^[1-9][0-9]*$ ]] || misuse "--poll takes a whole number of seconds"

find_tool() {
  local path=${KAFKA_HOME:+$KAFKA_HOME/bin:}$PATH
  PATH=$path command -v "$1.sh" || PATH=$path command -v "$1" ||
    die "$1 is not on PATH; add Kafka's bin folder or set KAFKA_HOME"
}
command -v "$rackplan" >/dev/null || die "rackplan is not on PATH; add it or set RACKPLAN"
reassign=$(find_tool kafka-reassign-partitions)
configs=$(find_tool kafka-configs)
election=$(find_tool kafka-leader-election)

# Kafka 4.2 renamed this one tool's flag.
election_config=--admin.config
if [[ -n $config && $("$election" --help 2>&1 || true) == *--command-config* ]]; then
  election_config=--command-config
fi

# One run at a time. A tool that outlives a killed script keeps the lock until it ends.
mkdir -p "$bundle/run"
if command -v flock >/dev/null; then
  exec 9>"$bundle/run/lock"
  flock -n 9 || die "another apply.sh is running this plan; stop it first"
else
  say "warning: without flock, nothing stops two runs of this plan at once"
fi

farewell() {
  [[ ! -e $bundle/run/throttles-before.json ]] ||
    say "Throttles may still be set and moves running. Run apply.sh again, or with --abort."
}
trap farewell EXIT

# kafka TOOL CONFIG_FLAG ARG...: the tool's output goes to the log, and is shown if it fails.
kafka() {
  local output result=0
  output=$("$1" --bootstrap-server "$server" ${config:+"$2" "$config"} "${@:3}" 2>&1 </dev/null) ||
    result=$?
  printf '%s %s\n%s\n' "$(date '+%F %T')" "${1##*/} ${*:3}" "$output" >>"$bundle/run/tools.log"
  ((result == 0)) || say "${1##*/} failed: $(head -n 20 <<<"$output" | tr -cd '[:print:]\n\t')"
  return "$result"
}

# Each line is a verb and its arguments, split at tabs and never evaluated. After a failure
# the rest is dropped: the next look at the cluster shows what is still to do.
carry_out() {
  local words
  while IFS=$'\t' read -r -a words; do
    case ${words[0]:-} in
      '') ;;
      say) say "${words[1]}" ;;
      wait) sleep "$poll" 9>&- ;;
      reassign) kafka "$reassign" --command-config "${words[@]:2}" \
        --reassignment-json-file "$bundle/${words[1]}" || return ;;
      configure) kafka "$configs" --command-config --alter "${words[@]:1}" || return ;;
      elect) kafka "$election" "$election_config" --election-type preferred \
        --path-to-json-file "$bundle/${words[1]}" || return ;;
      report) "$rackplan" "${status[@]}" </dev/null || true ;;
      exit) exit "${words[1]}" ;;
      *) die "rackplan gave an instruction that this script does not know" ;;
    esac
  done
}

orders=$("$rackplan" "${status[@]}" "${choices[@]}" --first-step)
while true; do
  carry_out <<<"$orders" || sleep "$poll" 9>&-
  # A broker that restarts should not end a run of many hours.
  for attempt in {1..30}; do
    orders=$("$rackplan" "${status[@]}" "${choices[@]}") && break
    ((attempt < 30)) || die "could not read the cluster"
    sleep "$poll" 9>&-
  done
done
