//! Tests that run rucx under stock mpirun.
