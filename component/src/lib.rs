//! The library that Open MPI loads. It exports the component structs and nothing else.

mod engine;
mod pml;
