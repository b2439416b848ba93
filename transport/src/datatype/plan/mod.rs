//! Datatypes compiled into nested loops that can start at any byte.

mod compiled;
mod node;
mod runs;
mod walk;
mod wire;

pub use compiled::Plan;
pub use node::Shape;
