# shellcheck shell=bash
# Sourced by the other scripts: installs what they need on Debian and Ubuntu.

# The newest Boost is the unversioned one everywhere but on Debian 12, whose default is too old.
boost_packages() {
  local version
  version=$(apt-cache show --no-all-versions libboost-dev 2>/dev/null | sed -n 's/^Version: 1\.\([0-9]*\).*/\1/p')
  if [[ ${version:-0} -ge 81 ]]; then
    echo libboost-dev libboost-url-dev
  else
    echo libboost1.81-dev libboost-url1.81-dev
  fi
}

as_root() {
  if [[ $(id -u) -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

is_installed() {
  [[ $(dpkg-query -W -f='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
}

# Installs those of the named packages that are missing. The word "boost" stands for Boost's.
require_packages() {
  if [[ -n ${REPLAY_NO_INSTALL:-} ]] || ! command -v apt-get >/dev/null; then
    return 0
  fi
  local package missing=() wants_boost=
  for package in "$@"; do
    if [[ $package == boost ]]; then
      compgen -G '/usr/lib/*/cmake/boost_url-*' >/dev/null || wants_boost=yes
    elif ! is_installed "$package"; then
      missing+=("$package")
    fi
  done
  [[ ${#missing[@]} -gt 0 || -n $wants_boost ]] || return 0

  # Two scripts may run at once, and apt-get does not wait for another of its kind.
  local lock
  exec {lock}<"${BASH_SOURCE[0]}"
  flock "$lock"
  echo "Installing with apt-get: ${missing[*]}${wants_boost:+ and Boost} (REPLAY_NO_INSTALL=1 skips this)" >&2
  as_root apt-get update -qq >&2
  if [[ -n $wants_boost ]]; then
    read -ra missing <<<"${missing[*]} $(boost_packages)"
  fi
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
  flock --unlock "$lock"
}
