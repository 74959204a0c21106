#!/usr/bin/env bash
# Makes build/tarball/replay-VERSION-linux-ARCH.tar.gz: the program with its libraries, for any
# folder on any Linux with glibc 2.28 or later. It needs micromamba, and takes the compiler and the
# libraries from conda-forge.
# Usage: tools/tarball.sh [gcc | clang]
set -euo pipefail
cd "$(dirname "$0")/.."

compiler=${1:-gcc}
work=$PWD/build/tarball
prefix=$work/conda
arch=$(uname -m)
platform=linux-${arch/x86_64/64}
newest_glibc=2.28

packages=("gxx_$platform" "sysroot_$platform=$newest_glibc" cmake ninja pkg-config binutils patchelf
  libboost-devel cli11 cminpack fmt libcurl openssl simdjson 'spdlog>=1.12' utfcpp xxhash yaml-cpp zlib zstd)
cxx=$prefix/bin/$arch-conda-linux-gnu-g++
if [[ $compiler == clang ]]; then
  packages+=(clangxx)
  cxx=$prefix/bin/clang++
fi
[[ -d $prefix ]] && verb=install || verb=create
[[ -x $cxx && -x $prefix/bin/patchelf && -f $prefix/lib/pkgconfig/cminpack.pc ]] ||
  micromamba "$verb" --quiet --yes --prefix "$prefix" --channel conda-forge "${packages[@]}" >&2
export PATH=$prefix/bin:$PATH PKG_CONFIG_LIBDIR=$prefix/lib/pkgconfig

cmake -S . -B "$work/$compiler" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER="$cxx" \
  -DCMAKE_PREFIX_PATH="$prefix" -DBUILD_TESTING=OFF -DREPLAY_WERROR=ON \
  -DREPLAY_BUNDLE_FROM="$prefix/lib" >&2
cmake --build "$work/$compiler" --parallel "$(nproc)" -- -k 0 >&2

version=$("$work/$compiler/replay" --version)
name=${version/ /-}-linux-$arch
rm -rf "${work:?}/$name"
cmake --install "$work/$compiler" --prefix "$work/$name" --strip >/dev/null
find "$work/$name/lib" -type f -exec strip --strip-debug {} +
# The compiler adds its own folder to the path.
patchelf --force-rpath --set-rpath "\$ORIGIN/../lib" "$work/$name/bin/replay"

# The libraries' licences go with them, and so do those of the ones that are only headers.
cp -rT "$prefix/share/licenses" "$work/$name/share/doc/replay/licenses"
for library in "$work/$name"/lib/* include/CLI/CLI.hpp include/boost/version.hpp; do
  while read -r record; do
    package=$(sed -n 's/^ *"extracted_package_dir": "\(.*\)",$/\1/p' "$record")
    [[ -d $package/info/licenses ]] || continue
    cp -rT "$package/info/licenses" "$work/$name/share/doc/replay/licenses/$(basename "$record" .json)"
  done < <(grep -lF "\"${library#"$work/$name/"}\"" "$prefix"/conda-meta/*.json)
done

needed=$(objdump -T "$work/$name"/bin/replay "$work/$name"/lib/* | grep -o 'GLIBC_[0-9.]*' | sort -uV | tail -1)
if [[ $(printf '%s\n' "$needed" "GLIBC_$newest_glibc" | sort -V | tail -1) != "GLIBC_$newest_glibc" ]]; then
  echo "the tarball would need $needed, and may need $newest_glibc at most" >&2
  exit 1
fi
tar -C "$work" --owner=0 --group=0 -czf "$work/$name.tar.gz" "$name"
echo "$work/$name.tar.gz needs $needed"
