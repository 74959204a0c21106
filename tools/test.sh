#!/usr/bin/env bash
# Installs what is missing, builds, and runs all tests: the unit tests, then the binary end to end.
# Usage: tools/test.sh [--asan | --tsan] [PYTEST_ARGUMENT...]
#   --asan  under AddressSanitizer and UndefinedBehaviorSanitizer, in build/asan
#   --tsan  under ThreadSanitizer, in build/tsan
# REPLAY_TEST_DATA names the folder of reference data; tests that need it are skipped without it.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh

require_packages chromium openmpi-bin python3-pytest python3-pytest-xdist nginx-light openssl time wrk zstd
build_dir=${BUILD_DIR:-build}
sanitizer=()
unit_filter=()
if [[ ${1:-} == --[at]san ]]; then
  export REPLAY_SANITIZE=${1#--}
  build_dir+=/$REPLAY_SANITIZE
  sanitizer=("$1")
  [[ $1 == --asan ]] || unit_filter=("--test-case=*thread*,*record*") # The others start no thread.
  # Two frames of each allocation, and a small quarantine, save a tenth of the time.
  export ASAN_OPTIONS=malloc_context_size=2:quarantine_size_mb=32:${ASAN_OPTIONS:-}
  shift
fi
CMAKE_FLAGS="-DREPLAY_WERROR=ON ${CMAKE_FLAGS:-}" \
  tools/build.sh "${sanitizer[@]}" replay unit_tests timing_server

"$build_dir/unit_tests" "${unit_filter[@]}"
python=/usr/bin/python3
"$python" -c 'import pytest' 2>/dev/null || python=python3
parallel=() # Most of these tests wait for a schedule, so several share a core.
if "$python" -c 'import xdist' 2>/dev/null; then parallel=(-n $((${#sanitizer[@]} ? 4 : 6))); fi
REPLAY_BINARY=$build_dir/replay "$python" -m pytest "${parallel[@]}" "$@"
