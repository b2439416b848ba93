# shellcheck shell=bash
# Sourced by the scripts that start MPI jobs on the staged components.

. scripts/lib/open-mpi.sh
give_wrappers_a_compiler

export PATH=$PWD/target/stage/bin:$PATH
# These are our own jobs, and containers often have no user but root.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_pml_rucx_devices=lo OMPI_MCA_btl_tcp_if_include=lo UCX_NET_DEVICES=lo

# Lets a plain mpirun find the staged components.
use_staged_components() {
    local exports
    exports=$(target/stage/bin/rucx env)
    eval "$exports"
}

# carried LINK FILE: whether the statistics in FILE show messages sent over rucx's LINK.
carried() { grep -Eq "rucx\[[^]]*\] stats: link=$1 .*sent_messages=[1-9]" "$2"; }
