# shellcheck shell=bash
# Questions to the Open MPI on PATH.

# shellcheck disable=SC2034
cache=${XDG_CACHE_HOME:-${HOME-}/.cache}/rucx

# Prints 4.1 or 5.0, and fails on any other.
open_mpi_series() {
    have mpicc || die "there is no mpicc on PATH (Debian: libopenmpi-dev)"
    [[ $(mpicc --showme:version 2>&1) =~ Open\ MPI\ (([0-9]+\.[0-9]+)[^ ]*) ]] || die "the mpicc on PATH is not Open MPI's"
    [[ -d ompi/shim/${BASH_REMATCH[2]} ]] ||
        die "rucx supports Open MPI 4.1 and 5.0, and the one on PATH is ${BASH_REMATCH[1]}"
    echo "${BASH_REMATCH[2]}"
}

# An oshcc further along PATH may belong to another Open MPI.
has_openshmem() { have oshcc && [[ $(oshcc --showme:libdirs) == "$(mpicc --showme:libdirs)" ]]; }

# conda-forge's mpicc and oshcc name a compiler that need not be installed.
give_wrappers_a_compiler() {
    local named
    read -r named _ < <(mpicc --showme:command 2>/dev/null) || return 0
    have "$named" || export OMPI_CC=gcc OSHMEM_CC=gcc
}
