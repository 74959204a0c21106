#!/usr/bin/env bash
# Installs what is missing, builds, and makes build/replay_VERSION_ARCH.deb for this distribution.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/packages.sh

require_packages dpkg-dev file
tools/build.sh
cd "${BUILD_DIR:-build}"
cpack
