//! Teams: who is in them, and how they are made.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::RwLock;
use rucx_ompi::process;
use rucx_ompi::shmem::{TeamConfig, TeamHandle};
use rucx_runtime::Context;

use crate::collectives::{Circle, Collective};

// A team's handle is its id. All its members know it by that id, which none of them ever uses again.
pub const INVALID: TeamHandle = 0;
pub const WORLD: TeamHandle = Context::WORLD_TEAM as TeamHandle;
pub const SHARED: TeamHandle = Context::SHARED_TEAM as TeamHandle;

/// A team that this PE is in.
pub struct Team {
    id: TeamHandle,
    /// Its members are in ascending or descending order.
    circle: Circle,
    pub config: TeamConfig,
}

impl Team {
    fn new(id: TeamHandle, members: Box<[u32]>, rank: usize, config: TeamConfig) -> Self {
        Self {
            id,
            circle: Circle::new(Context::Team(id as u64), members, rank),
            config,
        }
    }

    pub fn id(&self) -> TeamHandle {
        self.id
    }

    pub fn members(&self) -> &[u32] {
        self.circle.members()
    }

    #[inline(always)]
    pub fn circle(&self) -> &Circle {
        &self.circle
    }

    /// This PE's number in the team.
    pub fn rank(&self) -> usize {
        self.circle.rank()
    }

    /// The number in the team of a PE of the world.
    pub fn rank_of(&self, pe: u32) -> Option<usize> {
        match self.members().first() <= self.members().last() {
            true => self.members().binary_search(&pe).ok(),
            false => self
                .members()
                .binary_search_by(|member| pe.cmp(member))
                .ok(),
        }
    }
}

/// Some ranks of a team, at equal steps.
#[derive(Clone, Copy)]
struct Triplet {
    start: i64,
    stride: i64,
    size: i64,
}

impl Triplet {
    fn fits(self, count: usize) -> bool {
        let ends = [self.start, self.start + self.stride * (self.size - 1)];
        self.size > 0
            && (self.stride != 0 || self.size == 1)
            && ends.iter().all(|end| (0..count as i64).contains(end))
    }

    fn ranks(self) -> impl Iterator<Item = usize> {
        (0..self.size).map(move |index| (self.start + index * self.stride) as usize)
    }
}

pub struct Teams {
    world: Arc<Team>,
    /// All but the world, by id.
    others: RwLock<BTreeMap<TeamHandle, Arc<Team>>>,
    /// The splits that this PE has taken part in.
    splits: AtomicUsize,
}

impl Teams {
    /// `sharers` is in ascending order, and holds `me`.
    pub fn new(me: usize, count: usize, sharers: Box<[u32]>) -> Self {
        let config = TeamConfig::default();
        let rank = sharers.partition_point(|&pe| pe < me as u32);
        let shared = Team::new(SHARED, sharers, rank, config);
        Self {
            world: Arc::new(Team::new(WORLD, (0..count as u32).collect(), me, config)),
            others: RwLock::new([(SHARED, Arc::new(shared))].into()),
            splits: AtomicUsize::new(0),
        }
    }

    pub fn world(&self) -> &Arc<Team> {
        &self.world
    }

    /// `None` for the invalid team. Ends the job for a handle that is no team's.
    pub fn find(&self, handle: TeamHandle) -> Option<Arc<Team>> {
        match handle {
            INVALID => return None,
            WORLD => return Some(self.world.clone()),
            _ => {}
        }
        let others = self.others.read();
        Some(others.get(&handle).cloned().unwrap_or_else(|| {
            process::abort_job(format_args!(
                "{handle:#x} is not a team: it has been destroyed, or was never made"
            ))
        }))
    }

    /// Makes the team of some of the parent's ranks, which this PE need not be among.
    fn add(&self, id: TeamHandle, parent: &Team, ranks: Triplet, config: TeamConfig) -> TeamHandle {
        let Some(rank) = ranks.ranks().position(|rank| rank == parent.rank()) else {
            return INVALID;
        };
        let members = ranks.ranks().map(|rank| parent.members()[rank]).collect();
        let mut others = self.others.write();
        others.insert(id, Arc::new(Team::new(id, members, rank, config)));
        id
    }

    /// Agrees with the parent's other members on two new ids, and ends the job unless they have all
    /// passed the same `arguments`.
    ///
    /// No two proposals are alike in the whole job, so threads may split other teams meanwhile.
    fn begin_split<const N: usize>(
        &self,
        parent: Collective,
        routine: &str,
        arguments: [(&str, i32); N],
    ) -> [TeamHandle; 2] {
        let turn = self.splits.fetch_add(1, Relaxed);
        let proposal = SHARED + 1 + 2 * (turn * self.world.members().len() + self.world.rank());
        // The largest of the negations gives the smallest.
        let both_ways = arguments.map(|(_, value)| [i64::from(value), -i64::from(value)]);
        let own = both_ways.into_iter().flatten().chain([proposal as i64]);
        let mut words = Vec::from_iter(own);
        parent.maximize(&mut words);
        for (at, (name, _)) in arguments.into_iter().enumerate() {
            let (least, most) = (-words[2 * at + 1], words[2 * at]);
            if least != most {
                process::abort_job(format_args!(
                    "the PEs of {routine} disagree about {name}: some pass {least}, and some {most}"
                ));
            }
        }
        let id = words[2 * N] as TeamHandle;
        [id, id + 1]
    }

    /// `None` if those are not all ranks of the parent.
    pub fn split_strided(
        &self,
        parent: &Team,
        collective: Collective,
        [start, stride, size]: [i32; 3],
        config: TeamConfig,
    ) -> Option<TeamHandle> {
        let arguments = [("start", start), ("stride", stride), ("size", size)];
        let [id, _] = self.begin_split(collective, "shmem_team_split_strided", arguments);
        let [start, stride, size] = [start, stride, size].map(i64::from);
        let ranks = Triplet {
            start,
            stride,
            size,
        };
        (ranks.fits(parent.members().len())).then(|| self.add(id, parent, ranks, config))
    }

    /// This PE's row and column, with the parent laid out in rows of `width`. All rows get one id,
    /// since no PE is in two of them, and so do all columns. `None` unless the width is positive.
    pub fn split_2d(
        &self,
        parent: &Team,
        collective: Collective,
        width: i32,
        configs: [TeamConfig; 2],
    ) -> Option<[TeamHandle; 2]> {
        let ids = self.begin_split(collective, "shmem_team_split_2d", [("xrange", width)]);
        let (width, count) = (i64::from(width), parent.members().len() as i64);
        let x = (width > 0).then(|| parent.rank() as i64 % width)?;
        let start = parent.rank() as i64 - x;
        let row = Triplet {
            start,
            stride: 1,
            size: width.min(count - start),
        };
        let column = Triplet {
            start: x,
            stride: width,
            size: (count - x - 1) / width + 1,
        };
        Some(
            [(0, row), (1, column)]
                .map(|(axis, ranks)| self.add(ids[axis], parent, ranks, configs[axis])),
        )
    }

    /// The members need not meet: each has received all that the team's
    /// collectives have sent it, and the id is never used again.
    pub fn remove(&self, team: &Team) {
        if let Some(name) = [(WORLD, "WORLD"), (SHARED, "SHARED")]
            .iter()
            .find_map(|&(id, name)| (id == team.id).then_some(name))
        {
            process::abort_job(format_args!("SHMEM_TEAM_{name} cannot be destroyed"));
        }
        self.others.write().remove(&team.id);
    }
}
