#!/bin/sh
# debian.sh BUILD-TREE: builds the Debian packages from the release tarball, leaves them in
# BUILD-TREE/packages, and runs their contents from a scratch folder. In TAP.
# shellcheck disable=SC2317 # check calls the functions
top=$(cd "$(dirname "$0")/../.." && pwd)
build=$(cd "${1:?name a configured build tree}" && pwd) || exit 2
. "$top/tests/package/tap.sh"
. "$top/tests/package/workload.sh"
version=$(sed -n 's/^Version: //p' "$build/jackdaw.pc")
root=$scratch/root
libraries=$root/usr/lib/$(dpkg-architecture --query DEB_HOST_MULTIARCH)

# The whole suite has its own stage.
packages_build() {
    make -C "$build" dist
    rm -rf "$build/packages"
    mkdir "$scratch/made" "$build/packages"
    cd "$scratch/made"
    tar -xf "$build/jackdaw-$version.tar.gz"
    cp -R "$top/debian" "jackdaw-$version"
    (cd "jackdaw-$version" &&
        DEB_BUILD_OPTIONS="nocheck noautodbgsym" dpkg-buildpackage --no-sign -Pnocheck)
    cp ./*.deb "$build/packages"
}

packages_unpack() {
    for name in libjackdaw0 libjackdaw-dev jackdaw-tools; do
        dpkg-deb --extract "$build/packages/${name}_${version}_"*.deb "$root"
    done
    for page in "$top"/man/*.[1-8]; do
        ls "$root/usr/share/man/man${page##*.}/${page##*/}.gz"
    done
}

check "dpkg-buildpackage" packages_build
check "lintian finds no errors" lintian --allow-root --fail-on error "$scratch"/made/*.changes
check "the three packages have this release's version and every manual page" packages_unpack
check "the workload runs on the system's libgc" stock_trees_run

export PKG_CONFIG_SYSROOT_DIR="$root" PKG_CONFIG_LIBDIR="$libraries/pkgconfig"
export LD_LIBRARY_PATH="$libraries"
check "it runs on the shared library" native_trees_run
check "it runs on the static library" native_trees_run --static
check "it runs through jackdaw-run" launcher_runs_trees "$root/usr/bin"
check "jackdaw-scheme runs a program" scheme_runs "$root/usr/bin"
finish
