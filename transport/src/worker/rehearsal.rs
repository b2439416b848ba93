//! What timing chooses on this host, found by two workers that trade messages on two of its cores.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use rucx_params::Config;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::handle::{Identity, Worker};
use crate::datatype::{Block, BlockMut};
use crate::sys::lock::Threading;
use crate::types::completion::{SendMode, Started, Status, Token, Waiter};
use crate::types::endpoint::Endpoint;
use crate::types::envelope::{Envelope, Pattern};
use crate::types::error::Error;
use crate::types::statistics::Choice;

/// One in each class of frames, and a few of rendezvous.
const LENGTHS: [usize; 7] = [
    1 << 10,
    4 << 10,
    16 << 10,
    48 << 10,
    128 << 10,
    512 << 10,
    2 << 20,
];
/// Enough for a first trial of the short lengths, and in rounds of the long ones.
const BYTES_EACH: usize = 6 << 20;
const LEAST_ROUNDS: usize = 200;

/// Plays a ping-pong of fresh data for a fraction of a second, and returns one side's choices.
/// `local_peers` counts the other workers that a job would have on this host.
pub fn rehearse(config: &Config, local_peers: usize) -> Result<Vec<Choice>, Error> {
    let open = |name: u64| {
        let (label, warn) = (format!("worker {name}"), |_: &str| {});
        let identity = Identity {
            name,
            label,
            local_peers,
            warn,
        };
        Worker::new(config, identity, Threading::CONCURRENT)
    };
    let workers = [open(0)?, open(1)?];
    let peers = [
        workers[0].endpoint_at(1, workers[1].address())?,
        workers[1].endpoint_at(0, workers[0].address())?,
    ];
    let has_failed = AtomicBool::new(false);
    thread::scope(|scope| {
        let players = [0, 1].map(|side| {
            let player = Player {
                worker: &workers[side],
                peer: peers[side],
                has_failed: &has_failed,
            };
            scope.spawn(move || player.play(side))
        });
        players
            .into_iter()
            .try_for_each(|player| player.join().expect("a panic aborts"))
    })?;
    let mut choices = workers[0].choices();
    choices.sort_unstable();
    Ok(choices)
}

struct Player<'a> {
    worker: &'a Worker,
    peer: Endpoint,
    has_failed: &'a AtomicBool,
}

impl Player<'_> {
    fn play(&self, side: usize) -> Result<(), Error> {
        bind_to_core(side);
        let longest = LENGTHS[LENGTHS.len() - 1];
        let (mut outgoing, mut incoming) = (vec![0u8; longest], vec![0u8; longest]);
        let (envelope, pattern) = (Envelope::default(), Pattern::new(0, None, None));
        for len in LENGTHS {
            for turn in 0..2 * (BYTES_EACH / len).max(LEAST_ROUNDS) {
                let (worker, peer) = (self.worker, self.peer);
                // SAFETY: each buffer is left alone until its operation has ended, and only that gets the token.
                unsafe {
                    if turn % 2 == side {
                        outgoing[..len].fill(turn as u8);
                        let block = Block::new(outgoing.as_ptr(), len);
                        self.complete(|token| {
                            worker.send(peer, envelope, block.into(), SendMode::Standard, token)
                        })?;
                    } else {
                        let block = BlockMut::new(incoming.as_mut_ptr(), len);
                        self.complete(|token| {
                            worker.receive(pattern, Some(peer), block.into(), token)
                        })?;
                    }
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// `start` gives the token to one operation, and returns how that has started.
    unsafe fn complete(&self, start: impl FnOnce(Option<Token>) -> Started) -> Result<(), Error> {
        let waiter = Waiter::new();
        // SAFETY: as the caller promises, and this returns only once the operation has ended.
        let started = start(Some(unsafe { waiter.token() }));
        let status = started.finished().unwrap_or_else(|| {
            self.worker.wait_until((), || {
                if self.has_failed.load(Relaxed) {
                    self.worker.give_up(1 - self.worker.name(), "it has failed");
                }
                waiter.take()
            })
        });
        match status {
            Status::Failed(error) => {
                self.has_failed.store(true, Relaxed);
                Err(*error)
            }
            _ => Ok(()),
        }
    }
}

/// With one core, or none that can be chosen, the two sides share what there is, as a job's ranks would.
fn bind_to_core(index: usize) {
    if let Ok(allowed) = sched_getaffinity(None)
        && let Some(core) = (0..CpuSet::MAX_CPU)
            .filter(|&core| allowed.is_set(core))
            .nth(index)
    {
        let mut only = CpuSet::new();
        only.set(core);
        let _ = sched_setaffinity(None, &only);
    }
}
