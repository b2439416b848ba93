//! Looking up a peer's address on first use.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rucx::raw::Error;
use rucx_host::address::{self, Missing};
use rucx_host::process;

/// A failed process's address serves only to name its host.
const PATIENCE_WITH_THE_FAILED: Duration = Duration::from_secs(1);

pub struct Addresses {
    peer_timeout: Duration,
    /// Why the launcher is not asked again for these. The lock also lets one thread ask at a time.
    unanswered: Mutex<BTreeMap<u64, String>>,
}

impl Addresses {
    pub fn new(peer_timeout: Duration) -> Self {
        Self {
            peer_timeout,
            unanswered: Mutex::default(),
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
