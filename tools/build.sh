#!/usr/bin/env bash
# Installs what is missing and builds an optimised build/replay.
# Usage: tools/build.sh [--asan | --tsan] [TARGET...]
#   --asan  with AddressSanitizer and UndefinedBehaviorSanitizer, in build/asan
#   --tsan  with ThreadSanitizer, in build/tsan
# BUILD_DIR names another folder, and CMAKE_FLAGS adds to the configuration.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh

require_packages g++ cmake ninja-build pkg-config boost doctest-dev libcli11-dev libfmt-dev \
  libcminpack-dev libcurl4-openssl-dev libutfcpp-dev \
  libsimdjson-dev libspdlog-dev libssl-dev libxxhash-dev libyaml-cpp-dev libzstd-dev zlib1g-dev

build_dir=${BUILD_DIR:-build}
read -ra flags <<<"${CMAKE_FLAGS:-}"
case ${1:-} in
  # All tests run under this one, so optimising it saves more than it costs.
  --asan) flags+=("-DREPLAY_SANITIZE=address,undefined" "-DCMAKE_CXX_FLAGS_DEBUG=-O1") ;;&
  --tsan) flags+=(-DREPLAY_SANITIZE=thread -DCMAKE_CXX_FLAGS_DEBUG=-O0) ;;&
  --asan | --tsan)
    require_packages clang-19 libclang-rt-19-dev llvm-19
    build_dir=${BUILD_DIR:-build}/${1#--}
    flags+=(-DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_BUILD_TYPE=Debug -DREPLAY_WERROR=ON
      -DREPLAY_UNIT_BYTES=1000000)
    shift
    ;;
esac
[[ -f $build_dir/CMakeCache.txt ]] || flags=(-G Ninja "${flags[@]}")
cmake -S . -B "$build_dir" --log-level=WARNING "${flags[@]}" >&2
cmake --build "$build_dir" --parallel "$(nproc)" --target "${@:-replay}" >&2
