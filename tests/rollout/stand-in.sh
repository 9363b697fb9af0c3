#!/usr/bin/env bash
# Records its name and arguments in ./calls. As rackplan, its Nth call prints ./orders-N.
set -eu
name=${0##*/}
printf '%s%s\n' "$name" "$(printf ' <%s>' "$@")" >>calls
if [[ $name == rackplan ]]; then
  cat "orders-$(grep -c '^rackplan' calls)"
elif [[ $* == *--fail* ]]; then
  echo "told to fail"
  exit 1
fi
