#!/usr/bin/env bash
# Checks all sources and tests: clang-format, clang-tidy, ruff, mypy, shellcheck, the order of
# includes between folders, and that each file compiles alone.
# Usage: tools/lint.sh [--fix]     --fix reformats instead of checking the format
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh

require_packages clang-22 clang-format-19 clang-tidy-22 mypy shellcheck
files() { git ls-files --cached --others --exclude-standard "$@"; }

# Debian 12 has no ruff.
if ! command -v ruff >/dev/null; then
  if [[ ! -x build/ruff/bin/ruff ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "ruff is missing: install it, or micromamba to fetch it with" >&2
      exit 2
    fi
    micromamba create --quiet --yes --prefix "$PWD/build/ruff" --channel conda-forge ruff >&2
  fi
  ruff() { build/ruff/bin/ruff "$@"; }
fi

if [[ ${1:-} == --fix ]]; then
  files '*.cpp' '*.hpp' | xargs clang-format-19 -i
  ruff format --quiet
fi
files '*.cpp' '*.hpp' | xargs clang-format-19 --dry-run --Werror
ruff format --check --quiet
ruff check --quiet
/usr/bin/mypy --no-error-summary
files '*.sh' .ci/run | xargs shellcheck --external-sources
tools/check_includes.py

# This also precompiles the headers for clang-tidy, which needs those of its own version. Before
# version 22 it checks the libraries' headers too, which takes three times as long.
BUILD_DIR=build/lint CMAKE_FLAGS="-DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_BUILD_TYPE=Debug \
  -DREPLAY_UNIT_BYTES=1000000" tools/build.sh each_file_alone \
  {CMakeFiles/hot,tests/CMakeFiles/unit_tests}.dir/cmake_pch.hxx.pch 2> >(grep -v '^\[' >&2)
sed -n '/cmake_pch/d; s/^ *"file": "\(.*\)",\?$/\1/p' build/lint/compile_commands.json |
  xargs -d '\n' -P "$(nproc)" -n 1 clang-tidy-22 -p build/lint --config-file=.clang-tidy --quiet \
    2> >(grep -v 'warnings\? generated' >&2)
echo "lint: all clean"
