//! MPI point-to-point on the rucx engine.
