# shellcheck shell=bash
# Questions to the Open MPI on PATH.

# shellcheck disable=SC2034
cache=${XDG_CACHE_HOME:-${HOME-}/.cache}/rucx

# The series that the shim can be built for, one a line.
known_series() { awk '!/^#/ { for (at = 2; at <= NF; at++) print $at }' ompi/shim/series.txt | sort -uV; }

# Prints one of those, and fails on any other.
open_mpi_series() {
    have mpicc || die "there is no mpicc on PATH (Debian: libopenmpi-dev)"
    [[ $(mpicc --showme:version 2>&1) =~ Open\ MPI\ (([0-9]+\.[0-9]+)[^ ]*) ]] || die "the mpicc on PATH is not Open MPI's"
    local release=${BASH_REMATCH[1]} series=${BASH_REMATCH[2]}
    known_series | grep -Fx "$series" >/dev/null ||
        die "rucx supports Open MPI $(known_series | paste -sd' ' | sed -E 's/ ([^ ]+)$/ and \1/'), and the one on PATH is $release"
    echo "$series"
}

# An oshcc further along PATH may belong to another Open MPI.
has_openshmem() { have oshcc && [[ $(oshcc --showme:libdirs) == "$(mpicc --showme:libdirs)" ]]; }

# conda-forge's mpicc and oshcc name a compiler that need not be installed.
give_wrappers_a_compiler() {
    local named
    read -r named _ < <(mpicc --showme:command 2>/dev/null) || return 0
    have "$named" || export OMPI_CC=gcc OSHMEM_CC=gcc
}
