#!/usr/bin/env bash
# Fuzzes the parsers with libFuzzer, under AddressSanitizer and UndefinedBehaviorSanitizer.
# Usage: tools/fuzz.sh [SECONDS | --brief] [TARGET...]   Default: 180 s for each file in tests/fuzz.
# What it finds, and the corpus that it grows, stay in build/fuzz.
#   --brief  a fixed number of inputs from a fixed seed, with the build of `tools/test.sh --asan`
set -euo pipefail
cd "$(dirname "$0")/.."

targets=("${@:2}")
if [[ ${#targets[@]} -eq 0 ]]; then
  mapfile -t targets < <(basename -s .cpp tests/fuzz/*.cpp)
fi

if [[ ${1:-} == --brief ]]; then
  work=build
  limits=(-seed=1 -runs=5000 -reload=0)
  export ASAN_OPTIONS=malloc_context_size=2:${ASAN_OPTIONS:-} # Whole stacks take a third of the time.
  rm -rf "$work/asan/corpus"
else
  work=build/fuzz
  limits=(-max_total_time="${1:-180}" -print_final_stats=1)
  export CMAKE_FLAGS="-DREPLAY_FUZZ=ON ${CMAKE_FLAGS:-}"
fi
BUILD_DIR=$work tools/build.sh --asan "${targets[@]/#/fuzz_}"

for target in "${targets[@]}"; do
  mkdir -p "$work/asan/corpus/$target"
  "$work/asan/fuzz_$target" "${limits[@]}" -max_len=4096 -timeout=60 -verbosity=0 -print_funcs=0 \
    -close_fd_mask=2 -dict=tests/fuzz/words.dict -artifact_prefix="$work/$target-" \
    "$work/asan/corpus/$target" tests/fuzz/seeds
done
echo "fuzz: nothing found"
