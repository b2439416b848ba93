//! Which epochs a process has open on a window.

use smallvec::SmallVec;

use crate::fault::{Fault, Outcome};

pub type Ranks = SmallVec<[usize; 8]>;

/// How far accesses are to be complete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Local,
    Remote,
}

#[derive(Default)]
pub struct Epochs {
    /// Neither the last fence nor an epoch of another kind has ruled out that the fence's accesses follow. It has
    /// opened an epoch only once one does.
    pub follows_fence: bool,
    /// Present in `MPI_Win_lock_all`'s, with whether the locks are needed.
    pub all_locked: Option<bool>,
    /// How many single locks are held or being taken.
    pub locks: usize,
    /// The targets of `MPI_Win_start`, and the origins of `MPI_Win_post` that have yet to complete.
    pub started: Option<Ranks>,
    pub posted: Option<Ranks>,
    /// The targets that have got their permits from a fence or from `MPI_Win_lock_all`.
    pub admitted: Ranks,
    /// By [`Depth`], the targets of accesses by frames that may not be so complete.
    pub incomplete: [Ranks; 2],
}

impl Epochs {
    #[inline(always)]
    pub fn is_passive(&self) -> bool {
        self.locks > 0 || self.all_locked.is_some()
    }

    /// The access epoch that is open, in the words of an error.
    #[inline]
    fn access_epoch(&self) -> Option<&'static str> {
        match self {
            Self {
                all_locked: Some(_),
                ..
            } => Some("MPI_Win_lock_all"),
            Self {
                started: Some(_), ..
            } => Some("MPI_Win_start"),
            Self { locks: 1.., .. } => Some("MPI_Win_lock"),
            _ => (!self.admitted.is_empty()).then_some("MPI_Win_fence"),
        }
    }

    /// Fails if an access epoch is open, unless `allowed` has opened it.
    #[inline]
    pub fn expect_no_access(&self, routine: &str, allowed: &str) -> Outcome {
        match self.access_epoch() {
            Some(open) if open != allowed => Err(inside(routine, open)),
            _ => Ok(()),
        }
    }

    #[inline]
    pub fn expect_no_exposure(&self, routine: &str) -> Outcome {
        self.posted
            .as_ref()
            .map_or(Ok(()), |_| Err(inside(routine, "MPI_Win_post")))
    }
}

#[cold]
fn inside(routine: &str, open: &str) -> Fault {
    Fault::out_of_turn(format_args!(
        "{routine} inside an epoch that {open} has opened"
    ))
}
