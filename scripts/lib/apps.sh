# shellcheck shell=bash
# Debian's builds of real MPI programs. For scripts/conformance, which gives `launch` and its kin.
# Each check works in the current directory, tests the answers, and prints one line.

melt=$PWD/bench/melt.in
inputs=$PWD/bench/applications

# Like `launch`. These programs would otherwise load Debian's libmpi, whichever Open MPI is on PATH.
# Both series have the same binary interface.
launch_packaged() {
    local directories
    directories=$(mpicc --showme:libdirs)
    launch "$1" "$2" env "LD_LIBRARY_PATH=${directories// /:}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "${@:3}"
}

check_hpcc() {
    sed 's/^1000 /500 /' /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt
    launch_packaged log 4 hpcc && grep -qx Success=1 hpccoutf.txt && ! grep -q FAILED hpccoutf.txt &&
        grep -qx MPIRandomAccess_Errors=0 hpccoutf.txt && grep -qx PTRANS_residual=0 hpccoutf.txt &&
        echo "Success=1, $(grep -c PASSED hpccoutf.txt) residual checks PASSED"
}

check_lammps() {
    local n
    for n in 1 4; do
        launch_packaged log$n $n lmp -in "$melt" -var edge 8 -var steps 200 -log none || return
        awk '/^Loop/ { on = 0 } on { $1 = $1; print } /^ *Step/ { on = 1 }' log$n >thermo$n
    done
    [ "$(wc -l <thermo4)" = 5 ] && cmp -s thermo1 thermo4 && echo "4 ranks equal 1 rank: $(tail -1 thermo4)"
}

check_scalapack() {
    local tests=(/usr/lib/*/scalapack/openmpi-tests)
    cp "${tests[0]}/LU.dat" . && launch_packaged log 4 "${tests[0]}/xdlu" &&
        grep -qE '^ *0 tests completed and failed' log && grep -qE '^ *0 tests skipped' log &&
        grep -oE '[1-9][0-9]* tests completed and passed.*' log
}

check_netpipe() {
    local mode
    for mode in '' -a -S -z; do # plain, preposted, synchronous, any source
        launch_packaged "log$mode" 2 NPopenmpi -i ${mode:+"$mode"} -n 5 -u 4194304 -o np.out &&
            grep -q 'Integrity check passed' "log$mode" && ! grep -qi failed "log$mode" || return
    done
    echo "$(cat log* | grep -c 'Integrity check passed') integrity checks passed"
}

# Four images make a grid, in which half of the edges are strided.
check_coarray() {
    gfortran -O2 -fcoarray=lib "$inputs/halo.f90" -o halo -lcaf_openmpi &&
        launch_packaged log 4 ./halo 32 20 && windows_served log put &&
        grep -m 1 -E '^error +[0-9]' log
}

# The input checks the energy before it prints it.
# By default ARMCI makes its puts and gets out of accumulates, for their atomicity, and allocates its windows.
# The second run has plain ones, with strided datatypes, on windows over MPI_Alloc_mem's memory.
check_nwchem() {
    local plain=(ARMCI_RMA_ATOMICITY=0 ARMCI_STRIDED_METHOD=DIRECT ARMCI_USE_WIN_ALLOCATE=0)
    cp "$inputs/water.nw" . &&
        launch_packaged log 2 nwchem.openmpi water.nw && windows_served log accumulate get_accumulate fetch_and_op &&
        launch_packaged log-plain 2 "${plain[@]}" nwchem.openmpi water.nw && windows_served log-plain put get accumulate &&
        grep -q '^energy ' log-plain && grep '^energy ' log
}
