# shellcheck shell=bash
# Sourced by the scripts that start MPI jobs on the staged components.

. scripts/lib/open-mpi.sh
give_wrappers_a_compiler

export PATH=$PWD/target/stage/bin:$PATH
set -a
# shellcheck source=/dev/null
. scripts/lib/launch.env
set +a

# Lets a plain mpirun find the staged components.
use_staged_components() {
    local exports
    exports=$(target/stage/bin/rucx env)
    eval "$exports"
}

# carried LINK FILE: whether the statistics in FILE show messages sent over rucx's LINK.
carried() { grep -Eq "rucx\[[^]]*\] stats: link=$1 .*sent_messages=[1-9]" "$2"; }

# served OPERATION FILE: whether the statistics in FILE show such calls on rucx's windows.
served() { grep -Eq "rucx\[[^]]*\] stats: window=$1 calls=[1-9]" "$2"; }
