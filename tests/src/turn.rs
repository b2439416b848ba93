//! Which jobs may have the machine at the same time.

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

static MACHINE: RwLock<()> = RwLock::new(());

/// The other jobs that may run beside one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Company {
    None,
    /// One for each thread of the test runner. Most of a short job's time is start-up.
    Few,
    /// It takes no turn, so one test can run several.
    Any,
}

#[expect(dead_code, reason = "the guards act by being dropped")]
pub enum Turn {
    Exclusive(RwLockWriteGuard<'static, ()>),
    Shared(RwLockReadGuard<'static, ()>),
    Free,
}

impl Turn {
    pub fn take(company: Company) -> Self {
        match company {
            Company::None => Self::Exclusive(MACHINE.write()),
            Company::Few => Self::Shared(MACHINE.read()),
            Company::Any => Self::Free,
        }
    }
}
