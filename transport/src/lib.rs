//! A messaging engine with tag matching over shared memory.
