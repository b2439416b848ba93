//! What rucx's adapters to Open MPI share.
