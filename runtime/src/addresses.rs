//! Looking up peers' addresses: on first use, and to learn whether any is on another host.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use parking_lot::Mutex;
use rucx::raw::{Error, Worker};
use rucx_ompi::address::{self, Missing};
use rucx_ompi::{Comm, launcher, process};

/// A failed process's address serves only to name its host.
const PATIENCE_WITH_THE_FAILED: Duration = Duration::from_secs(1);
/// How many ranks are examined where the launcher vouches for all. They would show a proxy in front
/// of it, or programs of one job that were given different links.
const SAMPLE: usize = 4;

pub struct Addresses {
    peer_timeout: Duration,
    /// Why the launcher is not asked again for these. The lock also lets one thread ask at a time.
    unanswered: Mutex<BTreeMap<u64, String>>,
    /// The processes that are known to need no listener beyond loopback, and their addresses.
    near: Mutex<BTreeMap<u64, Vec<u8>>>,
    /// Whether that can be taken for granted of this job's.
    is_job_near: bool,
}

/// Whether the whole job has one network namespace. It does if it runs on one host, and the launcher
/// serves its ranks only on loopback.
fn shares_one_loopback() -> bool {
    let is_on_loopback = |uri: &str| uri.contains(";tcp4://127.") || uri.contains(";tcp6://[::1]");
    let mut servers = std::env::vars_os()
        .filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PMIX_SERVER_URI"))
        .peekable();
    launcher::job_size() == process::local_peers() + 1
        && servers.peek().is_some()
        && servers.all(|(_, uri)| uri.to_str().is_some_and(is_on_loopback))
}

/// Whether the process of this job is among a few others, which lie evenly around it.
fn is_in_sample(name: u64) -> bool {
    let (size, rank) = (process::local_peers() + 1, |name| {
        process::rank_of(name) as usize
    });
    let distance = (rank(name) + size - rank(process::name()) - 1) % size;
    distance.is_multiple_of((size - 1).div_ceil(SAMPLE).max(1))
}

impl Addresses {
    pub(crate) fn new(peer_timeout: Duration) -> Self {
        Self {
            peer_timeout,
            unanswered: Mutex::default(),
            near: Mutex::default(),
            is_job_near: shares_one_loopback(),
        }
    }

    /// Lets every peer in a new communicator connect. Any of them may be the first to send, so this
    /// cannot wait until a call names one.
    pub fn expect_calls(&self, worker: &Worker, comm: Comm) {
        let mut near = self.near.lock();
        if !worker.has_closed_ports() {
            return;
        }
        let peers = (0..comm.peer_count()).map(|rank| comm.peer_name(rank));
        // A job is first met as the remote group of an intercommunicator.
        if peers.clone().all(|name| name != process::name()) {
            self.forget_namesakes(&mut near, peers.clone());
        }
        for name in peers.filter(|&name| name != process::name()) {
            let is_vouched_for =
                self.is_job_near && process::shares_job(name) && !is_in_sample(name);
            if is_vouched_for || near.contains_key(&name) {
                continue;
            }
            let examined = self
                .look_up(name, None)
                .and_then(|address| worker.expect_calls_from(near.entry(name).or_insert(address)));
            // A process of which nothing is known may be anywhere.
            if let Err(error) = examined.or_else(|_| worker.listen_everywhere()) {
                process::abort_job(error);
            }
            if !worker.has_closed_ports() {
                return near.clear();
            }
        }
    }

    /// Another job may have the number of an earlier one. One member's address tells.
    fn forget_namesakes(
        &self,
        near: &mut BTreeMap<u64, Vec<u8>>,
        peers: impl Iterator<Item = u64>,
    ) {
        let (job, mut checked) = (|name: u64| name >> 32, BTreeSet::new());
        for name in peers.filter(|&name| !process::shares_job(name)) {
            if let Some(known) = near.get(&name)
                && checked.insert(job(name))
                && !self
                    .look_up(name, None)
                    .is_ok_and(|address| address == *known)
            {
                near.retain(|&other, _| job(other) != job(name));
            }
        }
    }

    /// `failure` is what Open MPI knows against the process.
    pub fn look_up(&self, name: u64, failure: Option<&str>) -> Result<Vec<u8>, Error> {
        let unreachable = |cause: &str| Error::Unreachable {
            peer: format!("rank {}", process::rank_of(name)),
            cause: failure.unwrap_or(cause).into(),
        };
        let mut unanswered = self.unanswered.lock();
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
