//! Looking up peers' addresses: on first use, and to learn whether any is on another host.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rucx::raw::{Error, Worker};
use rucx_host::address::{self, Missing};
use rucx_host::{Comm, process};

/// A failed process's address serves only to name its host.
const PATIENCE_WITH_THE_FAILED: Duration = Duration::from_secs(1);

pub struct Addresses {
    peer_timeout: Duration,
    /// Why the launcher is not asked again for these. The lock also lets one thread ask at a time.
    unanswered: Mutex<BTreeMap<u64, String>>,
    /// This job's processes that are known to need no listener beyond loopback.
    near: Mutex<BTreeSet<u64>>,
}

impl Addresses {
    pub fn new(peer_timeout: Duration) -> Self {
        Self {
            peer_timeout,
            unanswered: Mutex::default(),
            near: Mutex::default(),
        }
    }

    /// Lets every peer in a new communicator connect. Any of them may be the first to send, so this
    /// cannot wait until a call names one.
    pub fn expect_calls(&self, worker: &Worker, comm: Comm) {
        let mut near = self.near.lock().unwrap_or_else(PoisonError::into_inner);
        let mut is_closed = worker.has_closed_ports();
        for name in (0..comm.peer_count()).map(|rank| comm.peer_name(rank)) {
            if !is_closed {
                return;
            }
            // Another job's name may have been an earlier process's.
            if name != process::name() && (!process::shares_job(name) || near.insert(name)) {
                let examined = (self.look_up(name, None))
                    .and_then(|address| worker.expect_calls_from(&address));
                // A process of which nothing is known may be anywhere.
                if let Err(error) = examined.or_else(|_| worker.listen_everywhere()) {
                    process::abort_job(error);
                }
                is_closed = worker.has_closed_ports();
            }
        }
    }

    /// `failure` is what the host knows against the process.
    pub fn look_up(&self, name: u64, failure: Option<&str>) -> Result<Vec<u8>, Error> {
        let unreachable = |cause: &str| Error::Unreachable {
            peer: format!("rank {}", process::rank_of(name)),
            cause: failure.unwrap_or(cause).into(),
        };
        let mut unanswered = (self.unanswered.lock()).unwrap_or_else(PoisonError::into_inner);
        if let Some(cause) = unanswered.get(&name) {
            return Err(unreachable(cause));
        }
        let patience = failure.map_or(self.peer_timeout, |_| PATIENCE_WITH_THE_FAILED);
        address::fetch(name, patience).map_err(|missing| match missing {
            Missing::Unpublished => {
                unreachable("it published no rucx address; does it run with `--mca pml rucx`?")
            }
            Missing::Unanswered => unreachable(unanswered.entry(name).or_insert(format!(
                "the launcher has not found its address in {patience:?} (peer_timeout): its process has ended, or its host is cut off"
            ))),
        })
    }
}
