#!/usr/bin/env bash
# Installs what is missing and builds an optimised build/replay.
# Usage: tools/build.sh [TARGET...]
# BUILD_DIR names another folder, and CMAKE_FLAGS adds to the configuration.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh

require_packages g++ cmake ninja-build pkg-config boost doctest-dev libcli11-dev libfmt-dev \
  libcminpack-dev libcurl4-openssl-dev libutfcpp-dev \
  libsimdjson-dev libspdlog-dev libssl-dev libxxhash-dev libyaml-cpp-dev libzstd-dev zlib1g-dev

build_dir=${BUILD_DIR:-build}
read -ra flags <<<"${CMAKE_FLAGS:-}"
[[ -f $build_dir/CMakeCache.txt ]] || flags=(-G Ninja "${flags[@]}")
cmake -S . -B "$build_dir" --log-level=WARNING "${flags[@]}" >&2
cmake --build "$build_dir" --parallel "$(nproc)" --target "${@:-replay}" >&2
