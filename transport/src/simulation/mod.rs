//! Protocol tests: several engines on the simulated link, in one thread and on a virtual clock.

mod harness;
mod lanes;
mod memory;
mod rma;
mod scale;
mod scenarios;
mod streams;
mod traffic;
mod windows;
