#!/bin/sh
# install.sh BUILD-TREE: makes the release tarball there, installs from it and from a clone of HEAD,
# and builds programs on both installs. In TAP.
# shellcheck disable=SC2317 # check calls the functions
top=$(cd "$(dirname "$0")/../.." && pwd)
build=$(cd "${1:?name a configured build tree}" && pwd) || exit 2
. "$top/tests/package/tap.sh"
. "$top/tests/package/workload.sh"
MAKEFLAGS=-j$(nproc)
export MAKEFLAGS
release=$(sed -n 's/^Version: /jackdaw-/p' "$build/jackdaw.pc")

# The whole suite has its own stage. Here one program and one script show that tests can run.
distcheck_passes() {
    make -C "$build" distcheck DISTCHECK_CONFIGURE_FLAGS='CFLAGS=-O0 --disable-static' \
        TESTS='tests/test_state tests/package/interface.sh'
}

tarball_has_the_tracked_files() {
    tar -tf "$build/$release.tar.gz" | cut -d / -f 2- | sort >"$scratch/packed"
    git -C "$top" ls-files ':!.ci' ':!debian' ':!.gitignore' | sort >"$scratch/tracked"
    comm -23 "$scratch/tracked" "$scratch/packed" | absent .
    absent -E '\.(o|lo|la|pyc|log|trs)$' "$scratch/packed"
}

# A PATH with a compiler, make, and the utilities that any configure script assumes.
bare_path() {
    mkdir "$scratch/bin"
    for tool in gcc as ld ar nm objcopy ranlib make sh awk basename cat chmod cmp cp cut diff dirname env \
        expr find grep head install ln ls mkdir mv rm rmdir sed sleep sort touch tr uname uniq \
        wc xargs; do
        ln -s "$(command -v $tool)" "$scratch/bin/$tool"
    done
}

tarball_installs() {
    bare_path
    tar -C "$scratch" -xf "$build/$release.tar.gz"
    chmod -R a-w "$scratch/$release"
    mkdir "$scratch/objects"
    cd "$scratch/objects"
    PATH=$scratch/bin
    "../$release/configure" --prefix="$scratch/tarball" CFLAGS=-O0
    make install
}

check_says_what_it_lacks() {
    if PATH=$scratch/bin make -C "$scratch/objects" check TESTS= >"$scratch/said" 2>&1; then
        echo "make check passed"
        return 1
    fi
    grep 'need Check' "$scratch/said" || { cat "$scratch/said" && false; }
}

clone_installs() {
    git clone "file://$top" "$scratch/source"
    cd "$scratch/source"
    autoreconf -fi && ./configure --prefix="$scratch/clone" CFLAGS=-O0 && make install || return 1
    git status --porcelain | absent .
}

cmake_builds() {
    cmake -S "$top/tests/package/consumer" -B "$scratch/cmake-$origin"
    cmake --build "$scratch/cmake-$origin"
    "$scratch/cmake-$origin/consumer"
}

meson_builds() {
    meson setup "$scratch/meson-$origin" "$top/tests/package/consumer"
    meson compile -C "$scratch/meson-$origin"
    "$scratch/meson-$origin/consumer"
}

needs_only_libc() {
    readelf --dynamic "$prefix/lib/libjackdaw.so" >"$scratch/dynamic"
    grep NEEDED "$scratch/dynamic" | absent -vE '\[(libc|ld-linux.*)\.so\.'
}

libgc_is_private() {
    ls "$prefix/lib/jackdaw/libgc.so.1"
    find "$prefix/lib" -maxdepth 1 | absent /libgc
}

check "make distcheck" distcheck_passes
check "the tarball has every tracked file, and no build output" tarball_has_the_tracked_files
check "it installs out of tree, without pkg-config, Python, Autotools or Check" tarball_installs
check "there, make check fails and asks for Check" check_says_what_it_lacks
check "a clone installs from a build in its own tree, and stays clean" clone_installs
check "the workload runs on the system's libgc" stock_trees_run

for origin in tarball clone; do
    prefix=$scratch/$origin
    export PKG_CONFIG_LIBDIR="$prefix/lib/pkgconfig" LD_LIBRARY_PATH="$prefix/lib"
    check "$origin: pkg-config, dynamic" native_trees_run
    check "$origin: pkg-config, static" native_trees_run --static
    check "$origin: CMake" cmake_builds
    check "$origin: Meson" meson_builds
    unset LD_LIBRARY_PATH
    check "$origin: the library needs only libc" needs_only_libc
    check "$origin: libgc.so.1 is in a private folder" libgc_is_private
    check "$origin: jackdaw-run" launcher_runs_trees "$prefix/bin"
    check "$origin: jackdaw-scheme" scheme_runs "$prefix/bin"
done
finish
