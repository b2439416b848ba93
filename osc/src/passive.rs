//! Locks and flushes.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::fence;

use rucx::raw::window::{Closing, LockMode};
use rucx_ompi::osc::{Flavor, PROC_NULL};
use rucx_runtime::mpi::{Awaited, Needs};

use crate::epochs::Depth;
use crate::fault::{Fault, Outcome};
use crate::peer::{Peer, Permit};
use crate::window::Window;

/// What ends the accesses by frames under a lock, if anything must.
#[inline(always)]
fn closing_of(peer: &Peer) -> Option<Closing> {
    let unlocks = peer.permit() == Permit::Requested;
    (unlocks || peer.is_listed[Depth::Remote as usize].get()).then_some(Closing {
        unlocks,
        ..Depth::Remote.closing()
    })
}

impl Window {
    #[inline]
    pub fn lock(&self, rank: c_int, mode: LockMode, is_needed: bool) -> Outcome {
        let (peer, mut epochs) = (self.peer(rank)?, self.epochs.lock());
        epochs.expect_no_access("MPI_Win_lock", "MPI_Win_lock")?;
        if peer.permit() != Permit::None {
            drop(epochs);
            return Err(Fault::out_of_turn(format_args!(
                "a second lock of {} inside the epoch of the first",
                self.name_of_rank(peer.rank)
            )));
        }
        (epochs.locks, epochs.follows_fence) = (epochs.locks + 1, false);
        drop(epochs);
        let acquire = || match self.reach(peer)? {
            _ if !is_needed => Ok(Permit::Unchecked),
            reach => self
                .confirm_request()
                .and_then(|()| self.acquire(peer, reach, mode)),
        };
        let permit = acquire().inspect_err(|_| self.epochs.lock().locks -= 1)?;
        peer.set_permit(permit);
        if permit == Permit::Requested {
            self.note_request(peer.rank);
        }
        Ok(())
    }

    /// Orders the loads and stores of accesses before whatever follows. Only a store needs the processor's
    /// help. With threads the flag stays, since each core must wait for its own stores.
    #[inline(always)]
    fn complete_mapped(&self, depth: Depth) {
        if depth == Depth::Remote && self.has_stored.load(Relaxed) {
            fence(SeqCst);
            self.has_stored.store(self.has_threads, Relaxed);
        } else {
            fence(Acquire);
        }
    }

    /// Gives up the permit, once the accesses by frames are complete.
    #[inline(always)]
    fn release(&self, peer: &Peer) {
        let mode = match peer.permit() {
            Permit::Shared => Some(LockMode::Shared),
            Permit::Exclusive => Some(LockMode::Exclusive),
            _ => None,
        };
        peer.set_permit(Permit::None);
        match mode.zip(
            peer.reach
                .get()
                .and_then(|reach| reach.control.zip(reach.seat)),
        ) {
            Some((mode, (control, seat))) if control.unlock(mode, seat) => {
                self.engine.nudge(peer.channel)
            }
            Some(_) => {}
            None => self.complete_mapped(Depth::Remote),
        }
    }

    #[inline]
    pub fn unlock(&self, rank: c_int) -> Outcome {
        let (peer, mut epochs) = (self.peer(rank)?, self.epochs.lock());
        if !peer.is_locked() || epochs.all_locked.is_some() {
            drop(epochs);
            return Err(Fault::out_of_turn(format_args!(
                "MPI_Win_unlock of {} with no epoch of MPI_Win_lock open",
                self.name_of_rank(peer.rank)
            )));
        }
        epochs.locks -= 1;
        drop(epochs);
        if peer.permit() == Permit::Requested {
            self.forget_request(peer.rank);
        }
        let synchronised = closing_of(peer).map(|closing| self.synchronise(peer, closing));
        self.release(peer);
        synchronised.unwrap_or_else(|| self.keep_pace(Some(peer)))
    }

    /// The program's own loads and stores need their locks at once. Any other is taken by the first access.
    pub fn lock_all(&self, is_needed: bool) -> Outcome {
        self.confirm_request()?;
        let mut epochs = self.epochs.lock();
        epochs.expect_no_access("MPI_Win_lock_all", "")?;
        (epochs.all_locked, epochs.follows_fence) = (Some(is_needed), false);
        drop(epochs);
        let mut ranks = match self.flavor {
            _ if !is_needed => 0..0,
            Flavor::Shared => 0..self.group.size(),
            _ => self.group.rank()..self.group.rank() + 1,
        };
        ranks
            .try_for_each(|rank| self.admit(self.peer(rank as c_int)?).map(drop))
            .inspect_err(|_| drop(self.unlock_all()))
    }

    pub fn unlock_all(&self) -> Outcome {
        let mut epochs = self.epochs.lock();
        if epochs.all_locked.take().is_none() {
            return Err(Fault::out_of_turn(
                "MPI_Win_unlock_all with no epoch of MPI_Win_lock_all open",
            ));
        }
        let admitted = std::mem::take(&mut epochs.admitted);
        drop(epochs);
        let synchronised = self.synchronise_all(&admitted, closing_of);
        admitted
            .iter()
            .for_each(|&rank| self.release(&self.peers[rank]));
        self.forget_incomplete();
        synchronised.and_then(|()| self.keep_pace(None))
    }

    #[inline(always)]
    pub fn flush(&self, rank: c_int, depth: Depth) -> Outcome {
        let Some(peer) = self
            .peers
            .get(rank as usize)
            .filter(|peer| peer.is_locked())
        else {
            return self.flush_unused(rank);
        };
        self.complete_mapped(depth);
        match peer.is_listed[depth as usize].get() {
            true => self.flush_frames(peer, depth),
            false => self.keep_pace(Some(peer)),
        }
    }

    #[inline(never)]
    fn flush_frames(&self, peer: &Peer, depth: Depth) -> Outcome {
        match self.try_synchronise(peer, depth.closing())? {
            true => Ok(()),
            false => self.keep_pace(Some(peer)),
        }
    }

    /// The flush of a target that has had no access under its lock, or has no lock.
    #[inline(never)]
    fn flush_unused(&self, rank: c_int) -> Outcome {
        if rank != PROC_NULL {
            let rank = self.checked_rank(rank)?;
            if self.epochs.lock().all_locked.is_none() {
                return Err(Fault::out_of_turn(format_args!(
                    "a flush of {} outside any epoch that locks it",
                    self.name_of_rank(rank)
                )));
            }
        }
        self.keep_pace(None)
    }

    #[inline(always)]
    pub fn flush_all(&self, depth: Depth) -> Outcome {
        let epochs = self.epochs.lock();
        let (is_passive, is_complete) = (
            epochs.is_passive(),
            epochs.incomplete[depth as usize].is_empty(),
        );
        drop(epochs);
        if !is_passive {
            return Err(Fault::out_of_turn(
                "a flush of all ranks outside any epoch of a lock",
            ));
        }
        self.complete_mapped(depth);
        if is_complete {
            self.keep_pace(None)
        } else {
            self.flush_listed(depth)
        }
    }

    /// With threads the list stays: another's flush may yet need what is in it.
    #[inline(never)]
    fn flush_listed(&self, depth: Depth) -> Outcome {
        let ranks = match self.has_threads {
            true => self.epochs.lock().incomplete[depth as usize].clone(),
            false => self.take_incomplete(depth),
        };
        self.synchronise_all(&ranks, |_| Some(depth.closing()))?;
        if self.has_threads {
            self.keep_pace(None)
        } else {
            Ok(())
        }
    }

    /// Programs poll their own part with loads and this.
    #[inline]
    pub fn sync(&self) -> Outcome {
        match self.terms.is_all_mappable {
            true => self.keep_pace(None)?,
            false => drop(self.runtime().poll_in_mpi(
                (),
                Needs::Engine,
                || Awaited::Update,
                || None::<()>,
            )),
        }
        fence(SeqCst);
        Ok(())
    }
}
