//! Why a collective has failed, in words for the user.

use super::call::{Routine, Signature};
use super::members::Members;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// A member is lost, or a message has failed.
    Loss,
    /// The members disagree about this.
    Routine,
    Root,
    Length,
}

impl Cause {
    pub(super) const ALL: [Self; 4] = [Self::Loss, Self::Routine, Self::Root, Self::Length];
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: Cause,
    pub text: String,
}

/// Puts one member's findings about its call into words.
#[derive(Clone, Copy)]
pub(super) struct Witness<'a> {
    pub members: &'a dyn Members,
    pub rank: usize,
    pub signature: Signature,
}

fn bytes(len: usize) -> String {
    format!("{len} byte{}", if len == 1 { "" } else { "s" })
}

impl Witness<'_> {
    /// Such as "MPI_Bcast of 8 bytes with root 0".
    pub fn call(&self, Signature { routine, root, len }: Signature) -> String {
        let mut text = self.members.name_of_routine(routine);
        if len > 0 {
            text += &format!(" of {}", bytes(len));
        }
        if routine.has_root() {
            text += &format!(" with root {root}");
        }
        text
    }

    /// `theirs` tells what the other member does.
    pub fn disagreement(&self, cause: Cause, other: usize, theirs: &str) -> Failure {
        let subject = match cause {
            Cause::Root => "the root of a collective",
            Cause::Length => "the length of a collective",
            Cause::Loss | Cause::Routine => "which collective comes next",
        };
        let text = format!(
            "the members of {} disagree about {subject}: {} calls {}, but {} {theirs}",
            self.members.name(),
            self.members.name_of_rank(self.rank),
            self.call(self.signature),
            self.members.name_of_rank(other),
        );
        Failure { cause, text }
    }

    /// `None` if the other member's call is the same.
    pub fn compare(&self, other: usize, theirs: Signature) -> Option<Failure> {
        let cause = match self.signature {
            own if own.routine != theirs.routine => Cause::Routine,
            own if own.root != theirs.root => Cause::Root,
            own if own.len != theirs.len => Cause::Length,
            _ => return None,
        };
        Some(self.disagreement(cause, other, &format!("calls {}", self.call(theirs))))
    }

    pub fn wrong_length(&self, other: usize, len: usize, expected: usize) -> Failure {
        let is_piece = expected < self.signature.len;
        let piece = if is_piece { "a piece of " } else { "" };
        let theirs = format!("gives {piece}{} in place of {expected}", bytes(len));
        self.disagreement(Cause::Length, other, &theirs)
    }

    /// The other member has sent a message of `len` bytes for a call with that routine and root.
    pub fn wrong_call(&self, other: usize, routine: Routine, root: u32, len: usize) -> Failure {
        let cause = if routine == self.signature.routine {
            Cause::Root
        } else {
            Cause::Routine
        };
        let call = self.call(Signature {
            routine,
            root,
            len: 0,
        });
        self.disagreement(cause, other, &format!("has sent {} for {call}", bytes(len)))
    }

    pub fn loss(&self, error: impl std::fmt::Display) -> Failure {
        let (cause, text) = (Cause::Loss, error.to_string());
        Failure { cause, text }
    }
}
