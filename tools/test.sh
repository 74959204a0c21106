#!/usr/bin/env bash
# Installs what is missing, builds, and runs all tests: the unit tests, then the binary end to end.
# Usage: tools/test.sh [--asan | --tsan] [PYTEST_ARGUMENT...]
#   --asan  under AddressSanitizer and UndefinedBehaviorSanitizer, in build/asan
#   --tsan  under ThreadSanitizer, in build/tsan
# REPLAY_TEST_DATA names the folder of reference data; tests that need it are skipped without it.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh

require_packages chromium openmpi-bin python3-pytest python3-pytest-xdist nginx-light openssl time zstd
export BUILD_DIR=${BUILD_DIR:-build}
export CMAKE_FLAGS="-DREPLAY_WERROR=ON ${CMAKE_FLAGS:-}"
case ${1:-} in
  --asan | --tsan)
    require_packages clang-19 libclang-rt-19-dev llvm-19
    [[ $1 == --asan ]] && REPLAY_SANITIZE=address,undefined || REPLAY_SANITIZE=thread
    export REPLAY_SANITIZE
    BUILD_DIR=build/${1#--}
    CMAKE_FLAGS+=" -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_BUILD_TYPE=Debug"
    CMAKE_FLAGS+=" -DCMAKE_CXX_FLAGS_DEBUG=-gline-tables-only -DREPLAY_SANITIZE=$REPLAY_SANITIZE"
    CMAKE_FLAGS+=" -DREPLAY_UNIT_BYTES=1000000"
    shift
    ;;
esac
tools/build.sh replay unit_tests timing_server

unit_filter=()
if [[ ${REPLAY_SANITIZE:-} == thread ]]; then  # The others start no thread.
  unit_filter=("--test-case=*thread*,*record*")
elif [[ -n ${REPLAY_SANITIZE:-} ]]; then
  unit_filter=(--test-suite-exclude=slow)
fi
"$BUILD_DIR/unit_tests" "${unit_filter[@]}"
python=/usr/bin/python3
"$python" -c 'import pytest' 2>/dev/null || python=python3
parallel=()  # Most of these tests wait for a schedule.
if "$python" -c 'import xdist' 2>/dev/null; then parallel=(-n 3); fi
REPLAY_BINARY=$BUILD_DIR/replay "$python" -m pytest "${parallel[@]}" "$@"
