#!/usr/bin/env bash
# Fuzzes the parsers with libFuzzer, under AddressSanitizer and UndefinedBehaviorSanitizer.
# Usage: tools/fuzz.sh [SECONDS [TARGET...]]     Default: 180 s for each file in tests/fuzz.
# What it finds, and the corpus that it grows, stay in build/fuzz.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh

seconds=${1:-180}
targets=("${@:2}")
if [[ ${#targets[@]} -eq 0 ]]; then
  mapfile -t targets < <(basename -s .cpp tests/fuzz/*.cpp)
fi

require_packages clang-19 libclang-rt-19-dev llvm-19
BUILD_DIR=build/fuzz CMAKE_FLAGS="-DCMAKE_CXX_COMPILER=clang++-19 \
  -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG=-O1 -DCMAKE_CXX_FLAGS=-gline-tables-only \
  -DREPLAY_SANITIZE=address,undefined -DREPLAY_FUZZ=ON" tools/build.sh "${targets[@]/#/fuzz_}"

for target in "${targets[@]}"; do
  mkdir -p "build/fuzz/corpus/$target"
  "build/fuzz/fuzz_$target" -max_total_time="$seconds" -max_len=4096 -timeout=20 -verbosity=0 -print_funcs=0 \
    -print_final_stats=1 -dict=tests/fuzz/words.dict -artifact_prefix="build/fuzz/$target-" \
    "build/fuzz/corpus/$target" tests/fuzz/seeds
done
