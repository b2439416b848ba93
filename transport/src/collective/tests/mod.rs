//! The algorithms' results on simulated ranks, and their costs on large clusters.

mod bounds;
mod cases;
mod memory;
mod results;
mod world;
