//! A port of an adapter, and the queue pairs that use it.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::discovery::Found;
use super::objects::{Registration, Rights};
use super::pinning::{self, explain};
use super::port::Port;
use crate::types::address::PortAddress;
use crate::types::endpoint::Endpoint;

pub(super) struct Adapter {
    pub port: Option<Port>,
    pub found: Found,
    /// The peer and rail of each queue pair.
    pub owners: FxHashMap<u32, (Endpoint, usize)>,
    /// GIDs whose Ethernet address could not be found, and until when they are taken to have none.
    pub unresolved: FxHashMap<[u8; 16], Duration>,
}

impl Adapter {
    /// Memory that cannot be pinned at all, such as that of some files, fails without a warning.
    ///
    /// # Safety
    /// As for [`Domain::register`](super::objects::Domain::register).
    pub unsafe fn register(
        &self,
        memory: *mut [u8],
        rights: Rights,
        what: &str,
        warn: &mut impl FnMut(String),
    ) -> Option<Registration> {
        let fits = memory.len() as u64 <= self.found.limits.region;
        let domain = &self.port.as_ref().filter(|_| fits)?.queues.domain;
        // SAFETY: as the caller promises.
        let registered = unsafe { domain.register(memory.cast(), memory.len(), rights) };
        registered
            .inspect(|_| pinning::show_to_children(memory))
            .inspect_err(|cause| {
                if cause.raw_os_error() != Some(libc::EFAULT) {
                    warn(explain(&format!("register {what}"), cause, memory.len()));
                }
            })
            .ok()
    }
}

pub(super) fn ports(adapters: &[Adapter]) -> Vec<PortAddress> {
    let address = |adapter: &Adapter| adapter.found.attachment.address;
    adapters.iter().map(address).collect()
}
