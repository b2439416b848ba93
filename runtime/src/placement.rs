//! Where the members of a group run, as the launcher has told every one of them.

use std::collections::HashMap;

use parking_lot::Mutex;
use rucx::raw::collective::Layout;
use rucx_ompi::{launcher, process};

/// The answers so far, by the names of the processes.
#[derive(Default)]
struct Known {
    hosts: HashMap<u64, Option<u32>>,
    numbers_of_hosts: HashMap<String, u32>,
    caches: HashMap<u64, Option<[u32; 2]>>,
}

impl Known {
    fn host(&mut self, name: u64) -> Option<u32> {
        let next = self.numbers_of_hosts.len() as u32;
        let ask = || {
            Some(
                *self
                    .numbers_of_hosts
                    .entry(launcher::host_of(name)?)
                    .or_insert(next),
            )
        };
        *self.hosts.entry(name).or_insert_with(ask)
    }

    fn hosts(&mut self, mut names: Vec<u64>, rank: usize) -> Option<Vec<u32>> {
        // A process may know its own host by another name than the launcher's.
        let own = names[rank];
        names[rank] = names
            .iter()
            .copied()
            .find(|&name| name != own && process::is_on_this_host(name))
            .unwrap_or(own);
        names.into_iter().map(|name| self.host(name)).collect()
    }
}

#[derive(Default)]
pub struct Placement(Mutex<Known>);

impl Placement {
    /// `name_of` gives each rank's process. Jobs that have joined know too little of each other's hosts.
    pub fn layout(&self, size: usize, rank: usize, name_of: impl Fn(usize) -> u64) -> Layout {
        let (names, job) = (|| (0..size).map(&name_of), process::name() >> 32);
        let layout = match launcher::spans_hosts() {
            _ if names().any(|name| name >> 32 != job) => None,
            true => (self.0.lock().hosts(names().collect(), rank))
                .map(|hosts| Layout::on_hosts(&hosts, rank)),
            false => Some(Layout::on_one_host(size, rank)),
        };
        let caches_of = |rank| {
            *(self.0.lock().caches.entry(name_of(rank)))
                .or_insert_with_key(|&name| launcher::caches_of(name))
        };
        let layout = layout.unwrap_or_else(|| Layout::apart(size, rank));
        layout
            .with_caches(caches_of)
            .crowded(launcher::is_oversubscribed())
            .in_job_of(launcher::job_size())
    }
}
