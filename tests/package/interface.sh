#!/bin/sh
# Ties the headers, the version script, the built library and the manual pages to one another.
# Runs in the build tree.
# shellcheck disable=SC2317 # check calls the functions
top=$(dirname "$0")/../..
. "$top/tests/package/tap.sh"

# The functions that the headers mark JD_API, as the compiler sees them.
declared() {
    ${CC:-cc} -E -P -I"$top/include" "$top/include/jackdaw/workers.h" | tr '\n;' ' \n' |
        sed -n 's/.*visibility("default")))[^(]*\(jd_[a-z_0-9]*\)(.*/\1/p' | sort -u
}

# NAME@@VERSION for each name in the version script.
versioned() {
    awk '/^[A-Z].*\{/ { version = $1 } /^ *jd_/ { sub(";", ""); print $1 "@@" version }' \
        "$top/gc/jackdaw.map" | sort
}

map_has_the_declared_names() {
    declared >"$scratch/declared"
    grep -x jd_alloc "$scratch/declared"
    versioned | sed 's/@.*//' | sort | diff "$scratch/declared" -
}

library_exports_the_map() {
    versioned >"$scratch/versioned"
    ${NM:-nm} -D --defined-only --with-symbol-versions .libs/libjackdaw.so |
        awk '$2 != "A" { print $3 }' | sort | diff "$scratch/versioned" -
}

# Static linking shows hidden names too. Those with two underscores are the compiler's.
archive_keeps_to_its_prefixes() {
    ${NM:-nm} -g --defined-only .libs/libjackdaw-internal.a | awk 'NF == 3 { print $3 }' \
        >"$scratch/names"
    grep -x jd_alloc "$scratch/names"
    absent -vE '^(jd_|jdi_|__)' "$scratch/names"
}

prototypes_in_pages() {
    sed -n 's/^\.B "\(.*jd_.*);\)"$/\1/p' "$top"/man/*.3
}

pages_have_every_function() {
    declared | grep -v '^jd_abi_' >"$scratch/public"
    prototypes_in_pages | sed '/^typedef/d; s/(.*//; s/.*[ *]//' | sort | diff "$scratch/public" -
}

pages_have_the_right_types() {
    { echo '#include <jackdaw/workers.h>' && prototypes_in_pages; } |
        ${CC:-cc} -std=c11 -fsyntax-only -Werror -I"$top/include" -x c -
}

options_page_is_current() {
    ${EMULATOR-} man/describe-options <"$top/man/jackdaw-options.7" >"$scratch/page"
    diff "$top/man/jackdaw-options.7" "$scratch/page" || { echo "Run ./dev man." && false; }
}

launcher_page_has_every_flag() {
    ${EMULATOR-} ./jackdaw-run --help | grep -oE -- '--[a-z]+' | sort -u >"$scratch/flags"
    sed 's/\\-/-/g' "$top/man/jackdaw-run.1" | grep -oE -- '--[a-z]+' | sort -u |
        diff "$scratch/flags" -
}

check "the version script has exactly the functions of the headers" map_has_the_declared_names
check "libjackdaw.so exports exactly those, with their versions" library_exports_the_map
check "the static library defines only jd_ and jdi_ names" archive_keeps_to_its_prefixes
check "the manual pages have every function once" pages_have_every_function
check "their prototypes agree with the headers" pages_have_the_right_types
check "jackdaw-options(7) agrees with the table of options" options_page_is_current
check "jackdaw-run(1) has the flags of --help" launcher_page_has_every_flag
finish
