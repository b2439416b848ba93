//! Where a group's members run. All of them must see the same hosts, and those of a host the same caches.

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::FxHashMap;

/// The members stand in a row, host by host and by rank within a host. A member's index in that row is
/// its place, and its index on its host is its seat.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(super) size: usize,
    pub(super) rank: usize,
    /// The rank at each place. Empty if the two are the same.
    order: Box<[u32]>,
    /// The place at which each host begins, and then the size. Empty if all hosts have `most` members.
    bounds: Box<[u32]>,
    pub(super) host: usize,
    pub(super) seat: usize,
    /// This host's seats, with those that share a cache side by side. Empty if they stand so anyway.
    near: Box<[u32]>,
    /// The members of the emptiest and of the fullest host.
    pub(super) fewest: usize,
    pub(super) most: usize,
    /// Whether this host's members take turns on its cores.
    pub(super) is_crowded: bool,
    /// Whether the whole job is these members on this host, so that no other process of it wants a core.
    pub(super) is_alone: bool,
}

/// The indices, with those of equal keys side by side and all else in order, and where each run begins.
fn group_by<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> (Vec<u32>, Vec<u32>) {
    let (mut numbers, mut groups) = (FxHashMap::default(), Vec::<Vec<u32>>::new());
    for (index, key) in (0..).zip(keys) {
        let number = *numbers.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(number + 1), Vec::new);
        groups[number].push(index);
    }
    let ends = groups.iter().scan(0, |end, group| {
        *end += group.len() as u32;
        Some(*end)
    });
    let bounds = [0].into_iter().chain(ends).collect();
    (groups.concat(), bounds)
}

fn unless_sorted(order: Vec<u32>) -> Box<[u32]> {
    match order.is_sorted() {
        true => Box::default(),
        false => order.into(),
    }
}

impl Layout {
    /// Up to so many members of a host all read each other, so that their caches do not matter.
    pub const FLAT: usize = 16;

    fn even(size: usize, rank: usize, on_host: usize) -> Self {
        Self {
            size,
            rank,
            order: Box::default(),
            bounds: Box::default(),
            host: rank / on_host,
            seat: rank % on_host,
            near: Box::default(),
            fewest: on_host,
            most: on_host,
            is_crowded: false,
            is_alone: false,
        }
    }

    pub fn on_one_host(size: usize, rank: usize) -> Self {
        Self::even(size, rank, size)
    }

    /// For members of whose hosts nothing is known.
    pub fn apart(size: usize, rank: usize) -> Self {
        Self::even(size, rank, 1)
    }

    /// `hosts` has a number for each rank's.
    pub fn on_hosts(hosts: &[u32], rank: usize) -> Self {
        let (order, bounds) = group_by(hosts.iter());
        let place = (order.iter().position(|&other| other as usize == rank)).expect("it is a rank");
        let host = bounds.partition_point(|&bound| bound as usize <= place) - 1;
        let counts = || bounds.windows(2).map(|host| (host[1] - host[0]) as usize);
        let (fewest, most) = (counts().min().unwrap_or(1), counts().max().unwrap_or(1));
        Self {
            order: unless_sorted(order),
            host,
            seat: place - bounds[host] as usize,
            bounds: if fewest == most {
                Box::default()
            } else {
                bounds.into()
            },
            fewest,
            most,
            ..Self::apart(hosts.len(), rank)
        }
    }

    /// `caches_of` gives a rank's NUMA node and last cache, if it is bound within them.
    pub fn with_caches(mut self, caches_of: impl Fn(usize) -> Option<[u32; 2]>) -> Self {
        let places = self.places_of(self.host);
        if places.len() > Self::FLAT
            && let Some(caches) =
                (places.map(|place| caches_of(self.rank_at(place)))).collect::<Option<Vec<_>>>()
        {
            let (by_cache, _) = group_by(caches.iter());
            let (by_node, _) = group_by(by_cache.iter().map(|&seat| caches[seat as usize][0]));
            self.near = unless_sorted(by_node.iter().map(|&at| by_cache[at as usize]).collect());
        }
        self
    }

    pub fn crowded(self, is_crowded: bool) -> Self {
        Self { is_crowded, ..self }
    }

    pub fn in_job_of(self, processes: usize) -> Self {
        let is_alone = self.most == self.size && self.size == processes;
        Self { is_alone, ..self }
    }

    pub(super) fn hosts(&self) -> usize {
        match self.bounds.len() {
            0 => self.size / self.most,
            bounds => bounds - 1,
        }
    }

    /// Whether there is anything to do inside the hosts and between them.
    pub(super) fn has_two_levels(&self) -> bool {
        1 < self.most && self.most < self.size
    }

    pub(super) fn is_in_rank_order(&self) -> bool {
        self.order.is_empty()
    }

    /// The place at which a host begins.
    pub(super) fn bound(&self, host: usize) -> usize {
        (self.bounds.get(host)).map_or(host * self.most, |&bound| bound as usize)
    }

    pub(super) fn places_of(&self, host: usize) -> Range<usize> {
        self.bound(host)..self.bound(host + 1)
    }

    pub(super) fn seats(&self) -> usize {
        self.places_of(self.host).len()
    }

    pub(super) fn rank_at(&self, place: usize) -> usize {
        self.order.get(place).map_or(place, |&rank| rank as usize)
    }

    pub(super) fn rank_on_seat(&self, seat: usize) -> usize {
        self.rank_at(self.bound(self.host) + seat)
    }

    /// A rank's host and seat.
    pub(super) fn locate(&self, rank: usize) -> (usize, usize) {
        let place = (self.order.iter().position(|&other| other as usize == rank)).unwrap_or(rank);
        let host = match self.bounds.is_empty() {
            true => place / self.most,
            false => {
                self.bounds
                    .partition_point(|&bound| bound as usize <= place)
                    - 1
            }
        };
        (host, place - self.bound(host))
    }

    pub(super) fn near(&self) -> &[u32] {
        &self.near
    }
}
