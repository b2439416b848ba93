//! What a group's adapter tells of its members.

use super::call::Routine;
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// Only the first two may be asked on the progress thread.
pub trait Members: Send + Sync {
    /// What stands for the rank in an envelope.
    fn source(&self, rank: usize) -> u32;

    /// `None` until it has been looked up.
    fn known_endpoint(&self, rank: usize) -> Option<Endpoint>;

    fn endpoint(&self, rank: usize) -> Result<Endpoint, Box<Error>>;

    /// Tells this group from others that share its context.
    fn identity(&self) -> u64 {
        0
    }

    fn worker_name(&self, rank: usize) -> u64;

    /// The names that users know, for reports.
    fn name(&self) -> String;

    fn name_of_rank(&self, rank: usize) -> String;

    fn name_of_routine(&self, routine: Routine) -> String;
}
