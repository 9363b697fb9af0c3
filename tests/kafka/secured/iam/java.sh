#!/usr/bin/env bash
# java.sh build   fetch AWS's library, compile AwsTokens.java, and print the class path that runs it
# java.sh lint    check it with javac's warnings and with checkstyle
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
inputs=$(cat "$here/pom.xml" "$here/AwsTokens.java" | cksum | cut -d' ' -f1)
home=${XDG_CACHE_HOME:-$HOME/.cache}/rackplan/msk-iam-$inputs

build() {
  mkdir -p "$home"
  exec 9>"$home/lock"
  flock 9
  if [[ ! -e $home/AwsTokens.class ]]; then
    mvn -B -q -f "$here/pom.xml" -DincludeScope=runtime -DoutputDirectory="$home/libs" \
      org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies >&2
    javac -Xlint:all,-path -Werror -proc:none -cp "$home/libs/*" -d "$home" "$here/AwsTokens.java" >&2
  fi
  echo "$home:$home/libs/*"
}

lint() {
  build >/dev/null
  # Google's rules are all warnings, which leave the exit status at 0.
  findings=$(checkstyle -c /google_checks.xml "$here/AwsTokens.java")
  echo "$findings"
  [[ $findings != *'[WARN]'* ]]
}

case ${1:-} in
  build | lint) "$1" ;;
  *) echo "usage: java.sh build | lint" >&2; exit 2 ;;
esac
