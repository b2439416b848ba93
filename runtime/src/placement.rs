//! Where the members of a group run, as the launcher has told every one of them.

use std::collections::HashMap;

use parking_lot::Mutex;
use rucx::raw::collective::Layout;
use rucx_ompi::{launcher, process};

#[derive(Default)]
pub struct Placement {
    /// By the names of the processes that have been asked about.
    hosts: Mutex<HashMap<u64, Option<u32>>>,
    caches: Mutex<HashMap<u64, Option<[u32; 2]>>>,
}

impl Placement {
    /// `name_of` gives each rank's process. Jobs that have joined know too little of each other's hosts.
    pub fn layout(&self, size: usize, rank: usize, name_of: impl Fn(usize) -> u64) -> Layout {
        let (names, job) = (|| (0..size).map(&name_of), process::name_in_job(0) >> 32);
        let on_hosts = || {
            let mut known = self.hosts.lock();
            let hosts =
                names().map(|name| *known.entry(name).or_insert_with(|| launcher::host_of(name)));
            Some(Layout::on_hosts(&hosts.collect::<Option<Vec<_>>>()?, rank))
        };
        let layout = match launcher::spans_hosts() {
            _ if names().any(|name| name >> 32 != job) => None,
            true => on_hosts(),
            false => Some(Layout::on_one_host(size, rank)),
        };
        let caches_of = |rank| {
            *(self.caches.lock().entry(name_of(rank)))
                .or_insert_with_key(|&name| launcher::caches_of(name))
        };
        (layout
            .unwrap_or_else(|| Layout::apart(size, rank))
            .with_caches(caches_of))
        .crowded(launcher::is_oversubscribed())
    }
}
