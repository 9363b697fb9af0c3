#!/usr/bin/env bash
# A loopback KRaft cluster from Apache's own jars. Needs Java 17 or later and Maven.
#
#   kafka.sh up [RACK...]   start one broker for each rack label (default: az-a az-a az-b)
#   kafka.sh env            print the exports that set BOOTSTRAP and put Kafka's tools on PATH
#   kafka.sh down           stop them and delete their data
#
# The tests start their brokers through the same code:
#
#   kafka.sh install PORT PORT   fetch the jars if they are missing; print where they are
#   kafka.sh node DIR CLUSTER_ID ID RACK PORT CONTROLLER_PORT [FORMAT_ARG...]
#
# KAFKA_VERSION picks the release. `up` keeps its data under RACKPLAN_KAFKA_DIR, and takes a port for each
# broker and one more, from KAFKA_PORT on.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
version=${KAFKA_VERSION:-4.4.0}
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rackplan
cluster=${RACKPLAN_KAFKA_DIR:-$cache}/cluster
first=${KAFKA_PORT:-19091}

die() { echo "kafka.sh: $*" >&2; exit 1; }

[[ $version =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] || die "KAFKA_VERSION must look like 3.9.1"
# A change to the list of jars or to the launcher makes a new installation.
kafka_home=$cache/kafka-$version-$(cat "$here/pom.xml" "$here/launcher.sh" | cksum | cut -d' ' -f1)

install() {
  mkdir -p "$cache"
  exec 9>"$cache/install.lock"
  flock 9
  if [[ ! -e $kafka_home/complete ]]; then
    echo "Fetching Kafka $version into $kafka_home" >&2
    rm -rf "$kafka_home"
    mkdir -p "$kafka_home/bin"
    mvn -B -q -f "$here/pom.xml" -Dkafka.version="$version" -DincludeScope=runtime \
      -DexcludeArtifactIds=slf4j-reload4j -DoutputDirectory="$kafka_home/libs" \
      org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2
    for tool in acls broker-api-versions cluster configs leader-election log-dirs \
      producer-perf-test reassign-partitions server-start storage topics; do
      cp "$here/launcher.sh" "$kafka_home/bin/kafka-$tool.sh"
    done
    (archive_classes "$@") >&2 9>&-
    touch "$kafka_home/complete"
  fi
  exec 9>&-
}

# Most of a short-lived JVM's time goes on loading classes. One rehearsal lists the classes that
# a broker and the tools use, and every later JVM maps them from an archive.
archive_classes() {
  local server=(--bootstrap-server "127.0.0.1:$1") bin=$kafka_home/bin
  export RACKPLAN_CLASS_LISTS=$kafka_home/rehearsal
  mkdir "$RACKPLAN_CLASS_LISTS"
  cd "$RACKPLAN_CLASS_LISTS"
  (node "$PWD" "$(new_cluster_id)" 1 a "$1" "$2") >broker.log 2>&1 &
  broker=$!
  trap 'kill -KILL "$broker" 2>/dev/null || true' EXIT
  echo '{"partitions":[{"topic":"t","partition":0,"replicas":[1]}]}' >plan.json
  await_brokers "$1" "$broker" || die "the broker did not start: $(tail -n 20 broker.log)"
  {
    "$bin/kafka-topics.sh" "${server[@]}" --create --topic t
    "$bin/kafka-topics.sh" "${server[@]}" --describe
    "$bin/kafka-log-dirs.sh" "${server[@]}" --describe
    "$bin/kafka-configs.sh" "${server[@]}" --entity-type brokers --entity-name 1 --alter \
      --add-config leader.replication.throttled.rate=1000000
    "$bin/kafka-reassign-partitions.sh" "${server[@]}" --execute --reassignment-json-file plan.json
    "$bin/kafka-leader-election.sh" "${server[@]}" --election-type preferred --path-to-json-file plan.json
  } >tools.log 2>&1 || die "a tool failed: $(tail -n 20 tools.log)"
  kill "$broker"
  wait "$broker" || true
  trap - EXIT
  sed -e '/ source: /d' -e 's/ id: .*//' ./*.classes | awk '!seen[$0]++' >all
  java -Xshare:dump -XX:SharedClassListFile=all -XX:SharedArchiveFile="$kafka_home/classes.jsa" \
    -cp "$kafka_home/libs/*" >dump.log 2>&1 || rm -f "$kafka_home/classes.jsa"
  cd "$kafka_home"
  rm -rf "$RACKPLAN_CLASS_LISTS"
}

new_cluster_id() { printf 'rackplan%013dA' "$RANDOM$RANDOM"; }

# await_brokers PORT PID...: until the broker at PORT lists one broker for each process.
await_brokers() {
  local port=$1 give_up=$((SECONDS + 300)) listed pid
  shift
  while ((SECONDS < give_up)); do
    for pid; do kill -0 "$pid" 2>/dev/null || return 1; done
    listed=$("$kafka_home/bin/kafka-broker-api-versions.sh" --bootstrap-server "127.0.0.1:$port" \
      2>/dev/null | grep -c '(id: ') || true
    ((listed == $#)) && return
    sleep 1
  done
  return 1
}

# Becomes one broker. Node 1 is also the only controller. DIR/extra.properties has the last word.
node() {
  local dir=$1 cluster_id=$2 id=$3 rack=$4 port=$5 controller_port=$6
  local roles=broker listeners=PLAINTEXT://127.0.0.1:$port
  shift 6
  if ((id == 1)); then
    roles+=,controller
    listeners+=,CONTROLLER://127.0.0.1:$controller_port
  fi
  mkdir -p "$dir"
  touch "$dir/extra.properties"
  cat - "$dir/extra.properties" >"$dir/server.properties" <<PROPERTIES
process.roles=$roles
node.id=$id
${rack:+broker.rack=$rack}
log.dirs=$dir/data
listeners=$listeners
advertised.listeners=PLAINTEXT://127.0.0.1:$port
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:$controller_port
auto.create.topics.enable=false
auto.leader.rebalance.enable=false
offsets.topic.replication.factor=1
broker.heartbeat.interval.ms=500
initial.broker.registration.timeout.ms=300000
log.cleaner.dedupe.buffer.size=2097152
log.index.size.max.bytes=1048576
num.network.threads=1
num.io.threads=2
background.threads=2
PROPERTIES
  if [[ ! -e $dir/formatted ]]; then
    "$kafka_home/bin/kafka-storage.sh" format --cluster-id "$cluster_id" \
      --config "$dir/server.properties" "$@"
    touch "$dir/formatted"
  fi
  exec "$kafka_home/bin/kafka-server-start.sh" "$dir/server.properties"
}

up() {
  local id=0 pids=() cluster_id rack
  [[ ! -e $cluster ]] || die "a cluster is already up; stop it first with: $0 down"
  (($#)) || set -- az-a az-a az-b
  install "$first" $((first + $#))
  cluster_id=$(new_cluster_id)
  for rack; do
    id=$((id + 1))
    mkdir -p "$cluster/$id"
    nohup "$here/kafka.sh" node "$cluster/$id" "$cluster_id" "$id" "$rack" $((first + id - 1)) \
      $((first + $#)) >"$cluster/$id/broker.log" 2>&1 </dev/null &
    pids+=($!)
    echo $! >"$cluster/$id/pid"
  done
  if ! await_brokers "$first" "${pids[@]}"; then
    tail -n 20 "$cluster"/*/broker.log >&2
    down
    die "the cluster did not start"
  fi
  echo "Kafka $version is up with $id brokers: --bootstrap-server 127.0.0.1:$first"
  printf "For Kafka's tools: eval \"\$(%q env)\"\n" "$here/kafka.sh"
}

down() {
  local file pid
  for file in "$cluster"/*/pid; do
    [[ -e $file ]] || continue
    pid=$(<"$file")
    # After a reboot the number may belong to another program.
    while [[ $(ps -ww -o args= -p "$pid") == *"${file%/pid}"* ]]; do
      kill -KILL "$pid" 2>/dev/null || true
      sleep 0.2
    done
  done
  rm -rf "$cluster"
}

case ${1:-} in
  install) install "${@:2}"; echo "$kafka_home" ;;
  env) printf "export BOOTSTRAP=127.0.0.1:%d PATH=%q:\$PATH\n" "$first" "$kafka_home/bin" ;;
  node | up | down) "$@" ;;
  *) die "usage: kafka.sh up [RACK...] | env | down" ;;
esac
