//! Windows, through the engine's calls alone.

mod accesses;
mod epochs;
mod scenarios;
mod world;
