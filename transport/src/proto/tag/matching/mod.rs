//! The two queues of tag matching: receives that wait for messages, and messages that wait for
//! receives.
//!
//! Most programs match in the order of queueing, so a new entry only joins a plain list. When a
//! search finds nothing among that list's first few entries, the whole list moves into hash
//! tables. Hashed entries are therefore always older than listed ones, and each entry is hashed at
//! most once for each mask in use.

mod chains;
mod list;
mod posted;
#[cfg(test)]
mod tests;
mod unexpected;

pub(super) use posted::PostedQueue;
pub(super) use unexpected::UnexpectedQueue;
