# shellcheck shell=sh disable=SC2154 # the script that includes this sets $top and $scratch
# Checks that both kinds of install must pass. Each compares a workload's checksum with libgc's.
TREES="15 2" # depth and threads: enough to need the collector under max-heap=64M
export JACKDAW_OPTIONS=max-heap=64M

build_trees() {
    cc -D_GNU_SOURCE -O2 -pthread "$top/bench/workloads/trees.c" "$@"
}

checksum_of() {
    # shellcheck disable=SC2086 # two arguments
    "$@" $TREES >"$scratch/figures"
    grep -oE 'checksum=[0-9]+' "$scratch/figures"
}

stock_trees_run() {
    build_trees -o "$scratch/stock" -lgc
    checksum_of "$scratch/stock" >"$scratch/expected"
}

gives_the_checksum() {
    checksum_of "$@" >"$scratch/actual"
    diff "$scratch/expected" "$scratch/actual"
}

# native_trees_run [--static], with the flags of pkg-config.
native_trees_run() {
    flags=$(pkg-config "$@" --cflags --libs jackdaw)
    # shellcheck disable=SC2086 # a list of flags
    build_trees -DJACKDAW -o "$scratch/native" ${1:+-static} $flags
    readelf --dynamic "$scratch/native" >"$scratch/dynamic"
    if [ $# -eq 0 ]; then
        grep -F libjackdaw.so "$scratch/dynamic"
    else
        absent -F NEEDED "$scratch/dynamic"
    fi
    gives_the_checksum "$scratch/native"
}

# launcher_runs_trees BINDIR
launcher_runs_trees() {
    gives_the_checksum "$1/jackdaw-run" "$scratch/stock"
    "$1/jackdaw-run" --summary "$scratch/stock" 15 1 2>&1 | grep 'pauses [1-9]'
}

# scheme_runs BINDIR
scheme_runs() {
    echo '(display (apply + (map (lambda (n) (* n n)) (list 1 2 3))))' >"$scratch/squares.scm"
    [ "$("$1/jackdaw-scheme" "$scratch/squares.scm")" = 14 ]
}
