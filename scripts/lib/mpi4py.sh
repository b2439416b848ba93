# shellcheck shell=bash
# mpi4py's own tests, which Open MPI also runs in its CI. For scripts/conformance, which gives `launch` and its kin.

mpi4py_version=4.1.2
mpi4py_cache=$PWD/target/conformance/mpi4py-openmpi-$(open_mpi_series)
mpi4py_python=$mpi4py_cache/venv/bin/python

# Downloads the source, which holds the tests, and builds it against the Open MPI on PATH.
prepare_mpi4py() {
    local archive=$mpi4py_cache/mpi4py-$mpi4py_version.tar.gz stamp=$mpi4py_cache/built-for wanted
    wanted="$archive $(mpicc --showme:version) $(mpicc --showme:libdirs)"
    [[ ! -x $mpi4py_python || ! -f $stamp || $(<"$stamp") != "$wanted" ]] || return 0

    say "Downloading and building mpi4py $mpi4py_version in $mpi4py_cache (once; a few minutes)"
    rm -rf "$mpi4py_cache"
    python3 -m venv "$mpi4py_cache/venv"
    "$mpi4py_python" -m pip download --quiet --no-deps --no-binary mpi4py --dest "$mpi4py_cache" "mpi4py==$mpi4py_version"
    tar -xf "$archive" --no-same-owner -C "$mpi4py_cache"
    # The bindings are one huge C file, and their speed does not matter here.
    CFLAGS=-O0 "$mpi4py_python" -m pip install --quiet --no-cache-dir numpy "$archive"
    printf '%s\n' "$wanted" >"$stamp"
}

# check_mpi4py SELECTION RANKS
check_mpi4py() {
    local selection operations=()
    case $1 in
    p2p) selection=(-i 'test_(p2p_|request|status|msgspec|msgzero|grequest|threads|comm|util_pkl5|util_sync)') ;;
    general) selection=(-e 'test_(spawn|dynproc|util_dtlib|datatype|io|win|rma)') ;;
    dynproc) selection=(-i test_dynproc) ;;
    rma) selection=(-v -i 'test_(win|rma)') operations=(put get accumulate get_accumulate fetch_and_op compare_and_swap) ;;
    esac
    launch log "$2" "$mpi4py_python" "$mpi4py_cache/mpi4py-$mpi4py_version/test/main.py" "${selection[@]}" &&
        windows_served log "${operations[@]}" || return
    # mpi4py skips the tests of a kind of window that it fails to create.
    is_control || ! grep -m 1 -oE "skipped 'mpi-(win-(create|allocate|shared|dynamic)|rma[a-z-]*)'" log || return
    grep -m 1 -oE 'Ran [1-9][0-9]* tests' log
}
