//! Which call of the program this thread is in.

mod frame;
mod python;
mod stack;

pub(crate) use stack::Stack;
