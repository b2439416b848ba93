//! MPI's collectives on rucx's schedules.
