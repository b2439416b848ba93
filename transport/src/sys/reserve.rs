//! A few low descriptor numbers that are set aside at the start, for the first peers.
//!
//! A higher number makes the kernel enlarge its table, which in a process with threads takes many
//! milliseconds, and may need the soft limit raised. A process with few peers is spared both, and the
//! program has as many numbers after its first message as before.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::{DupFlags, dup3, fcntl_dupfd_cloexec};

/// The size of the kernel's table at first.
const FIRST_TABLE: i32 = 64;
const SLOTS: usize = 16;
/// The slots serve so many, with two each, beside the process's own files and the setting up of a board.
pub(super) const PEERS: usize = 3;

struct Slots {
    holders: usize,
    /// What each free slot is a copy of.
    plug: Option<OwnedFd>,
    free: Vec<OwnedFd>,
    /// A bit for the number of each slot that has been given out.
    taken: u64,
}

const NO_SLOTS: Slots = Slots {
    holders: 0,
    plug: None,
    free: Vec::new(),
    taken: 0,
};

/// The lock is the standard library's, since a forked child may open a worker of its own.
fn slots() -> MutexGuard<'static, Slots> {
    static ALL: Mutex<Slots> = Mutex::new(NO_SLOTS);
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

fn is_low(descriptor: &OwnedFd) -> bool {
    descriptor.as_raw_fd() < FIRST_TABLE
}

/// The numbers stay reserved while one of these exists.
pub(crate) struct Reserve(());

impl Reserve {
    /// The first holder sets numbers aside, if they are `wanted`.
    pub(super) fn hold(wanted: bool) -> Self {
        let slots = &mut *slots();
        slots.holders += 1;
        if slots.holders == 1
            && wanted
            && let Ok(plug) = eventfd(0, EventfdFlags::CLOEXEC)
        {
            let copies = std::iter::repeat_with(|| fcntl_dupfd_cloexec(&plug, 0).ok());
            slots.free = (copies.take(SLOTS).map_while(|copy| copy.filter(is_low))).collect();
            slots.plug = Some(plug);
        }
        Self(())
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        let mut slots = slots();
        slots.holders -= 1;
        if slots.holders == 0 {
            *slots = NO_SLOTS;
        }
    }
}

/// Moves the descriptor to a free slot, or else returns it as the error. A low one that is made at
/// the start, before there is a reserve, stays where it is.
pub(super) fn place(descriptor: OwnedFd) -> Result<OwnedFd, OwnedFd> {
    let mut slots = slots();
    if slots.holders == 0 && is_low(&descriptor) {
        return Ok(descriptor);
    }
    if let Some(mut slot) = slots.free.pop()
        && dup3(&descriptor, &mut slot, DupFlags::CLOEXEC).is_ok()
    {
        slots.taken |= 1 << slot.as_raw_fd();
        return Ok(slot);
    }
    Err(descriptor)
}

/// Closes the descriptor, and keeps its number if that is a slot's.
pub(super) fn close(mut descriptor: OwnedFd) {
    if !is_low(&descriptor) {
        return;
    }
    let (slots, bit) = (&mut *slots(), 1 << descriptor.as_raw_fd());
    if slots.taken & bit != 0
        && let Some(plug) = &slots.plug
        && dup3(plug, &mut descriptor, DupFlags::CLOEXEC).is_ok()
    {
        slots.free.push(descriptor);
    }
    slots.taken &= !bit;
}
