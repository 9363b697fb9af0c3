#!/usr/bin/env bash
# java.sh build DIR   compile Generate.java into DIR, and print the class path that runs it
# java.sh lint        check it with javac's warnings and with checkstyle
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)

build() {
  local port=${KAFKA_PORT:-19091} libs
  libs=$("$here/../../tests/kafka/harness/kafka.sh" install $((port + 98)) $((port + 97)))/libs
  # Some of Kafka's jars name others that are not shipped, which is all that `path` warns of.
  javac -Xlint:all,-path -Werror -proc:none -cp "$libs/*" -d "$1" "$here/Generate.java" >&2
  echo "$1:$libs/*"
}

lint() {
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  build "$scratch" >/dev/null
  # Google's rules are all warnings, which leave the exit status at 0.
  checkstyle -c /google_checks.xml "$here/Generate.java" | tee "$scratch/findings"
  ! grep -q '^\[WARN\]' "$scratch/findings"
}

case ${1:-} in
  build | lint) "$@" ;;
  *) echo "usage: java.sh build DIR | lint" >&2; exit 2 ;;
esac
