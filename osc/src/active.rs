//! Fences, and post, start, complete and wait.

use std::ffi::c_int;
use std::sync::atomic::{Ordering::SeqCst, fence};

use rucx::raw::Array;
use rucx::raw::collective::{Blocking, Call, Kind, Routine, Sequence, Shape, Short};
use rucx::raw::window::{Closing, Signal};
use rucx_ompi::osc::{ERR_GROUP, Processes};
use rucx_ompi::pml::ERR_OTHER;
use rucx_runtime::Timer;
use rucx_runtime::mpi::{Awaited, Needs, WindowWait};

use crate::epochs::{Depth, Ranks};
use crate::fault::{Fault, Outcome};
use crate::peer::{Peer, Permit};
use crate::window::Window;

/// A signal follows the accesses before it, so they need an answer only if the target may refuse one.
fn closing_with(signal: Signal, peer: &Peer) -> Closing {
    let is_remote = peer.may_refuse.get();
    peer.may_refuse.set(false);
    Closing {
        is_remote,
        unlocks: false,
        signal: Some(signal),
    }
}

impl Window {
    /// Returns when all members have called it. It is for calls that are collective over the window.
    pub fn barrier(&self) -> Outcome {
        const SHAPE: Shape = Shape::new(Routine::Barrier, 0, 0);
        let _timer = Timer::begin(&"MPI_Win_fence");
        let make = || {
            // SAFETY: the window holds the communicator for longer than its barrier.
            Box::new(Sequence::new(unsafe {
                self.group
                    .party(self.runtime(), Kind::Persistent(self.number))
            }))
        };
        let explain = || WindowWait {
            text: format!("the other members of {}", self.name()),
            peers: Vec::new(),
            barrier: Some(self.group.context()),
        };
        let (sequence, blocking) = (
            self.barrier.get_or_init(make),
            self.runtime().blocking_in_mpi(|| Awaited::Window(&explain)),
        );
        let short = Short {
            signature: SHAPE.signature,
            input: std::ptr::null(),
            output: std::ptr::null_mut(),
            kernel: None,
            blocks: &[],
        };
        // SAFETY: a window's collective calls do not overlap, and a barrier has no arrays.
        let ended = unsafe {
            match sequence.try_short(short, true, |calls| blocking.poll(calls)) {
                true => Ok(()),
                false => sequence.run(&Call::new(SHAPE, Array::EMPTY, Array::EMPTY), &blocking),
            }
        };
        ended.map_err(|failure| {
            self.runtime().failures().print_once(&failure.text);
            Fault::reported(ERR_OTHER)
        })
    }

    pub fn fence(&self, may_be_followed: bool) -> Outcome {
        let mut epochs = self.epochs.lock();
        epochs.expect_no_access("MPI_Win_fence", "MPI_Win_fence")?;
        epochs.expect_no_exposure("MPI_Win_fence")?;
        epochs.follows_fence = may_be_followed;
        let admitted = std::mem::take(&mut epochs.admitted);
        let is_complete = epochs.incomplete[Depth::Remote as usize].is_empty();
        drop(epochs);
        admitted
            .iter()
            .for_each(|&rank| self.peers[rank].set_permit(Permit::None));
        if self.group.size() == 2 && !self.terms.is_all_mappable && self.part.shared.is_none() {
            return self.fence_pair(admitted.contains(&self.group.rank()));
        }
        let synchronised = if is_complete {
            Ok(())
        } else {
            self.complete_listed()
        };
        // The others get through even if an access has failed here.
        self.barrier().and(synchronised)
    }

    /// With no third member whose accesses could be overtaken, a signal each way is the whole fence.
    fn fence_pair(&self, has_accessed_itself: bool) -> Outcome {
        let (own, other) = (
            self.group.rank(),
            self.peer(1 - self.group.rank() as c_int)?,
        );
        let mut outcome = Ok(());
        if has_accessed_itself {
            outcome = self.synchronise(&self.peers[own], Depth::Remote.closing());
        }
        outcome = outcome.and(self.synchronise(other, closing_with(Signal::Fence, other)));
        self.await_signal(other, Signal::Fence, "MPI_Win_fence of")
            .and(outcome)
    }

    /// Completes all accesses by frames. No other thread may be in one.
    pub fn complete_listed(&self) -> Outcome {
        let ranks = self.take_incomplete(Depth::Remote);
        self.forget_incomplete();
        self.synchronise_all(&ranks, |_| Some(Depth::Remote.closing()))
    }

    fn ranks_of(&self, group: Processes) -> Outcome<Ranks> {
        let stranger = || {
            Fault::mistake(
                ERR_GROUP,
                "a group has a process that is no member of the window",
            )
        };
        let rank_of = |name| {
            Ok(self
                .peer(self.group.rank_of(name).ok_or_else(stranger)? as c_int)?
                .rank)
        };
        group.names().map(rank_of).collect()
    }

    /// Each target's post is awaited only by the first access to it. Unless posts `are_sent`, none is.
    pub fn start(&self, group: Processes, are_sent: bool) -> Outcome {
        self.epochs.lock().expect_no_access("MPI_Win_start", "")?;
        let ranks = self.ranks_of(group)?;
        for peer in ranks.iter().map(|&rank| &self.peers[rank]) {
            match are_sent {
                true => peer.owes_post.set(true),
                false => peer.set_permit(Permit::Active),
            }
        }
        let mut epochs = self.epochs.lock();
        (epochs.started, epochs.follows_fence) = (Some(ranks), false);
        Ok(())
    }

    pub fn complete(&self) -> Outcome {
        let started = self.epochs.lock().started.take();
        let ranks = started.ok_or_else(|| {
            Fault::out_of_turn("MPI_Win_complete with no epoch of MPI_Win_start open")
        })?;
        let mut outcome =
            self.synchronise_all(&ranks, |peer| Some(closing_with(Signal::Complete, peer)));
        for peer in ranks.iter().map(|&rank| &self.peers[rank]) {
            peer.set_permit(Permit::None);
            if peer.owes_post.get() {
                outcome = outcome.and(self.take_post(peer));
            }
        }
        outcome
    }

    pub fn post(&self, group: Processes, is_sent: bool) -> Outcome {
        let epochs = self.epochs.lock();
        epochs.expect_no_exposure("MPI_Win_post")?;
        drop(epochs);
        let ranks = self.ranks_of(group)?;
        let closing = Closing {
            signal: Some(Signal::Post),
            ..Closing::default()
        };
        // The wait tells of an origin that is lost.
        (ranks.iter().filter(|_| is_sent)).for_each(|&rank| {
            drop(
                self.engine
                    .synchronise(self.peers[rank].channel, closing, None),
            )
        });
        self.epochs.lock().posted = Some(ranks);
        Ok(())
    }

    fn take_posted(&self, routine: &str) -> Outcome<Ranks> {
        let posted = self.epochs.lock().posted.take();
        posted.ok_or_else(|| {
            Fault::out_of_turn(format_args!("{routine} with no epoch of MPI_Win_post open"))
        })
    }

    pub fn wait(&self) -> Outcome {
        let ranks = self.take_posted("MPI_Win_wait")?;
        let each = ranks.iter().map(|&rank| {
            self.await_signal(&self.peers[rank], Signal::Complete, "MPI_Win_complete of")
        });
        each.fold(Ok(()), Result::and).inspect(|()| fence(SeqCst))
    }

    /// Whether the exposure epoch has ended.
    pub fn test(&self) -> Outcome<bool> {
        let mut ranks = self.take_posted("MPI_Win_test")?;
        self.runtime()
            .poll_in_mpi((), Needs::Engine, || Awaited::Update, || None::<()>);
        while let Some(&rank) = ranks.last() {
            if !self
                .engine
                .take_signal(self.peers[rank].channel, Signal::Complete)?
            {
                self.epochs.lock().posted = Some(ranks);
                return Ok(false);
            }
            ranks.pop();
        }
        Ok(true)
    }
}
