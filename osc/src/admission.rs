//! The first access to a target in an epoch, which gets the permit that the later ones only look at.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use rucx::raw::collective::Blocking;
use rucx::raw::window::{Closing, LockMode, Signal};
use rucx_runtime::mpi::Awaited;

use crate::epochs::Depth;
use crate::fault::{Fault, Outcome};
use crate::peer::{Peer, Permit, Reach};
use crate::window::Window;

/// For so long an origin tries to take a lock by itself. Then it joins the queue in the target's engine,
/// which is fair, wakes it, and tells it of a holder that is lost.
const LONGEST_SPIN: Duration = Duration::from_micros(200);

#[derive(Clone, Copy)]
enum Grounds {
    Fence,
    Start,
    /// With whether the lock is needed.
    LockAll(bool),
}

impl Window {
    /// The way to the peer, once this process may access it.
    #[inline(always)]
    pub fn admit<'a>(&self, peer: &'a Peer) -> Outcome<&'a Reach> {
        peer.open().map_or_else(|| self.admit_first(peer), Ok)
    }

    /// Admits a peer that has been accessed before, where that only takes note of a fence. Returns whether it has.
    #[inline]
    pub fn readmit(&self, rank: c_int) -> bool {
        let Some(peer) = self
            .peers
            .get(rank as usize)
            .filter(|peer| peer.reach.get().is_some())
        else {
            return false;
        };
        let mut epochs = self.epochs.lock();
        let is_new = epochs.follows_fence && peer.permit() == Permit::None;
        if is_new {
            epochs.admitted.push(peer.rank);
            peer.set_permit(Permit::Active);
        }
        is_new
    }

    #[inline(never)]
    fn admit_first<'a>(&self, peer: &'a Peer) -> Outcome<&'a Reach> {
        let reach = self.reach(peer)?;
        let mut epochs = self.epochs.lock();
        while peer.permit() == Permit::Pending {
            drop(epochs);
            self.wait_for(peer, "another thread's first access to", || {
                (peer.permit() != Permit::Pending).then_some(())
            });
            epochs = self.epochs.lock();
        }
        let grounds = match epochs.all_locked {
            _ if peer.permit().admits() => return Ok(reach),
            Some(is_needed) => Grounds::LockAll(is_needed),
            None if peer.owes_post.get() => Grounds::Start,
            None if epochs.follows_fence => Grounds::Fence,
            None => {
                drop(epochs);
                return Err(Fault::out_of_turn(format_args!(
                    "an access to {} outside any epoch that includes it",
                    self.name_of_rank(peer.rank)
                )));
            }
        };
        if !matches!(grounds, Grounds::Start) {
            epochs.admitted.push(peer.rank);
        }
        peer.set_permit(Permit::Pending);
        drop(epochs);
        let permit = match grounds {
            Grounds::Fence => Ok(Permit::Active),
            Grounds::Start => self.take_post(peer).map(|()| Permit::Active),
            Grounds::LockAll(false) => Ok(Permit::Unchecked),
            Grounds::LockAll(true) => self.acquire(peer, reach, LockMode::Shared),
        };
        peer.set_permit(*permit.as_ref().unwrap_or(&Permit::None));
        permit.map(|_| reach)
    }

    pub fn take_post(&self, peer: &Peer) -> Outcome {
        peer.owes_post.set(false);
        self.await_signal(peer, Signal::Post, "MPI_Win_post of")
    }

    /// Takes the target's lock if its memory may be mapped, and otherwise has the first access take it.
    #[inline(always)]
    pub fn acquire(&self, peer: &Peer, reach: &Reach, mode: LockMode) -> Outcome<Permit> {
        match reach.control.zip(reach.seat) {
            Some((control, seat)) if control.try_lock(mode, seat) => Ok(Permit::taken(mode)),
            _ => self.acquire_slowly(peer, reach, mode),
        }
    }

    #[inline(never)]
    fn acquire_slowly(&self, peer: &Peer, reach: &Reach, mode: LockMode) -> Outcome<Permit> {
        if let Some((control, seat)) = reach
            .control
            .zip(reach.seat)
            .filter(|_| peer.rank != self.group.rank())
        {
            let (start, mut is_taken, explain) =
                (Instant::now(), false, || self.explain(peer, "the lock of"));
            self.runtime()
                .blocking_in_mpi(|| Awaited::Window(&explain))
                .wait(&|| (), &mut || {
                    is_taken = control.try_lock(mode, seat);
                    is_taken || start.elapsed() > LONGEST_SPIN
                });
            if is_taken {
                return Ok(Permit::taken(mode));
            }
        }
        self.engine.lock(peer.channel, mode);
        if reach.control.is_none() && self.part.shared.is_none() {
            self.note_incomplete(peer, Depth::Remote);
        } else if let Err(fault) = self.synchronise(peer, Depth::Remote.closing()) {
            // The target refuses everything until then.
            let _ = self.synchronise(
                peer,
                Closing {
                    unlocks: true,
                    ..Closing::default()
                },
            );
            return Err(fault);
        }
        Ok(Permit::Requested)
    }
}
