# shellcheck shell=bash
# Cargo runs test binaries one after another. These let a script choose where and when each runs.

# With -p the dependencies would get other features, and be built again. The library's examples run inside
# its tests, and need no programs of their own.
build_tests() { scripts/cargo test --workspace --locked --no-run --tests "$@"; }

# Fills `binary` with the programs that cargo has built, by the paths of their main source files,
# and `tested` with those paths that hold tests. Where a file gives both, the tests replace the program.
# shellcheck disable=SC2034
find_test_binaries() {
    local built is_test source executable
    built=$(build_tests --quiet --message-format json-render-diagnostics)
    declare -gA binary=()
    tested=()
    while IFS=$'\t' read -r source is_test executable; do
        source=${source#"$(pwd -P)"/}
        [[ $is_test == false ]] || tested+=("$source")
        binary[$source]=$executable
    done < <(sed -nE 's/.*"src_path":"([^"]*)".*"profile":\{[^}]*"test":(\w+)\}.*"executable":"([^"]*)".*/\1\t\2\t\3/p' <<<"$built" | sort)
}
