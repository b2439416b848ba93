//! The library that Open MPI loads.
