//! The simulated network: connections that open, delay frames and get cut, on a virtual clock.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Weak;
use std::time::{Duration, Instant};

use crate::link::{ClaimTable, Denied};

/// The longest that an end takes to notice a cut.
pub(crate) const DETECTION: Duration = Duration::from_secs(1);

/// What the network is like.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Conditions {
    pub lanes: u8,
    pub max_frame: usize,
    /// The bytes that one lane holds, gathered, in flight or unread.
    pub capacity: usize,
    pub max_delay: Duration,
    /// The chance that a frame is gathered, or that `transmit` leaves it so.
    pub gathering: f64,
    /// With the chance that a direct copy is denied, the link passes for shared memory, and has one
    /// lane that never gathers. Without, it passes for TCP.
    pub denial: Option<f64>,
    /// With the chance that a transfer fails, the link has RDMA.
    pub rdma_failure: Option<f64>,
}

impl Default for Conditions {
    fn default() -> Self {
        Self {
            lanes: 1,
            max_frame: 4096,
            capacity: 16 << 10,
            max_delay: Duration::from_micros(20),
            gathering: 0.0,
            denial: None,
            rdma_failure: None,
        }
    }
}

/// One direction of a connection.
#[derive(Default)]
pub(super) struct Wire {
    pub frames: VecDeque<(Instant, Vec<u8>)>,
    pub bytes: usize,
    /// When the last frame is due.
    pub busy_until: Option<Instant>,
}

/// One opening of a lane. Its arrays have the lower rank's element first.
pub(super) struct Connection {
    pub opened: [Instant; 2],
    /// When it was cut, and when each end notices.
    pub cut: Option<(Instant, [Instant; 2])>,
    /// By receiver.
    pub wires: [Wire; 2],
}

/// Two ranks, the lower first.
pub(super) type Pair = (usize, usize);

pub(super) fn pair(first: usize, second: usize) -> Pair {
    (first.min(second), first.max(second))
}

pub(crate) struct Network {
    pub now: Instant,
    /// Bytes a second, by rail. A rail without a figure has no limit.
    pub rates: Vec<f64>,
    pub(super) conditions: Conditions,
    pub(super) random: fastrand::Rng,
    /// For each rail, its openings so far.
    pub(super) lanes: BTreeMap<Pair, Vec<Vec<Connection>>>,
    /// Pairs of which one has dropped the other.
    pub(super) estranged: Vec<Pair>,
    /// By key.
    pub(super) registrations: Vec<Weak<()>>,
    /// By sender and receiver.
    pub(super) claims: Rc<[Vec<ClaimTable>]>,
}

impl Network {
    pub fn new(ranks: usize, mut conditions: Conditions, seed: u64) -> Rc<RefCell<Self>> {
        if conditions.denial.is_some() {
            (conditions.lanes, conditions.gathering) = (1, 0.0);
        }
        let row = |_| (0..ranks).map(|_| ClaimTable::default()).collect();
        Rc::new(RefCell::new(Self {
            now: Instant::now(),
            rates: Vec::new(),
            conditions,
            random: fastrand::Rng::with_seed(seed),
            lanes: BTreeMap::new(),
            estranged: Vec::new(),
            registrations: Vec::new(),
            claims: (0..ranks).map(row).collect(),
        }))
    }

    pub fn lane_count(&self) -> u8 {
        self.conditions.lanes
    }

    pub(super) fn rails(&mut self, pair: Pair) -> &mut Vec<Vec<Connection>> {
        let first = |_| {
            vec![Connection {
                opened: [self.now; 2],
                cut: None,
                wires: Default::default(),
            }]
        };
        self.lanes
            .entry(pair)
            .or_insert_with(|| (0..self.conditions.lanes).map(first).collect())
    }

    /// A moment for each end, within `time` from now.
    fn moments(&mut self, time: Duration) -> [Instant; 2] {
        [(); 2].map(|()| self.now + time.mul_f64(self.random.f64().powi(8)))
    }

    /// Frames on the lane that have not yet arrived never will, and nothing says so at once.
    pub fn cut_lane(&mut self, first: usize, second: usize, rail: u8) {
        let cut = (self.now, self.moments(DETECTION));
        let openings = &mut self.rails(pair(first, second))[usize::from(rail)];
        openings
            .last_mut()
            .expect("a lane starts open")
            .cut
            .get_or_insert(cut);
    }

    /// Makes a lane open only when it is restored. Before any frame.
    pub fn withhold_lane(&mut self, first: usize, second: usize, rail: u8) {
        let cut = Some((self.now, [self.now; 2]));
        self.rails(pair(first, second))[usize::from(rail)][0].cut = cut;
    }

    pub fn cut(&mut self, first: usize, second: usize) {
        (0..self.conditions.lanes).for_each(|rail| self.cut_lane(first, second, rail));
    }

    /// Opens a lane that was cut again. An end may learn of that before it has noticed the cut.
    pub fn restore_lane(&mut self, first: usize, second: usize, rail: u8) {
        if self.estranged.contains(&pair(first, second)) || self.conditions.denial.is_some() {
            return;
        }
        let opened = self.moments(DETECTION / 100);
        let openings = &mut self.rails(pair(first, second))[usize::from(rail)];
        if openings.last().is_some_and(|last| last.cut.is_some()) {
            openings.push(Connection {
                opened,
                cut: None,
                wires: Default::default(),
            });
        }
    }

    pub(super) fn allows_copy(&mut self, between: Pair) -> Result<(), Denied> {
        let denied = self
            .conditions
            .denial
            .is_none_or(|chance| self.random.f64() < chance);
        if denied || self.rails(between)[0][0].cut.is_some() {
            Err(Denied)
        } else {
            Ok(())
        }
    }
}
