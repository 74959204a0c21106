#!/usr/bin/env bash
# Builds replay, checks the shipped trace, and dry-runs its first 30 s against the stub.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/build.sh
for command in "validate synthetic-enterprise-1h" "run synthetic-enterprise-1h --stub --duration 30"; do
  printf '\n$ build/replay %s\n' "$command"
  read -ra arguments <<<"$command"
  "${BUILD_DIR:-build}/replay" "${arguments[@]}"
done
