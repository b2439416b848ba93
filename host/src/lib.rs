//! Open MPI's structs and calls, behind a C shim.
