//! Every routine against the serial model.

use std::collections::HashMap;

use fastrand::Rng;

use super::cases::{Algebra, Case, WIDE, reduces};
use super::world::World;
use crate::collective::call::{Routine, Routine::*};
use crate::collective::common::{LEAST_CAPACITY, MOST_CAPACITY};

const MOST_RANKS: usize = 33;
const LARGER_CAPACITIES: [usize; 2] = [4 * LEAST_CAPACITY, MOST_CAPACITY];

#[derive(Clone, Copy)]
enum Placement {
    OneHost,
    Apart,
    /// Consecutive ranks fill one host after another.
    Filled,
    RoundRobin,
    /// The hosts differ in size, and each has consecutive ranks.
    Unequal,
    Shuffled,
}

use Placement::*;

const PLACEMENTS: [Placement; 6] = [OneHost, Apart, Filled, RoundRobin, Unequal, Shuffled];

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn world(size: usize, placement: Placement, capacity: usize, random: &mut Rng) -> World {
    let divisors = Vec::from_iter((2..size).filter(|&count| size.is_multiple_of(count)));
    let count = random.choice(divisors).unwrap_or(3);
    let most_hosts = pick(random, &[2, 3, 6, 12]) as f64;
    let mut hosts = Vec::from_iter((0..size).map(|rank| match placement {
        OneHost => 0,
        Apart => rank as u32,
        Filled => (rank / count) as u32,
        RoundRobin => (rank % count) as u32,
        Unequal | Shuffled => (random.f64().powi(2) * most_hosts) as u32,
    }));
    if let Unequal = placement {
        hosts.sort_unstable();
    }
    let cached = if random.bool() { size } else { 0 };
    let (some_hosts, window) = (random.u64(..), pick(random, &[0, 64 << 10, usize::MAX]));
    World {
        hosts,
        caches: (0..cached)
            .map(|_| random.u32(..6))
            .map(|cache| [cache % 2, cache])
            .collect(),
        crowded: pick(random, &[0, 0, u64::MAX, some_hosts]),
        capacity,
        window,
        rndv_thresh: pick(random, &[0, 0, 4 << 10, usize::MAX]),
        is_shm: random.bool(),
    }
}

/// A rank's buffer has about `least` to `most` bytes, and all orders of magnitude between them are as likely.
fn case(routine: Routine, size: usize, [least, most]: [usize; 2], random: &mut Rng) -> Case {
    let blocks = if routine.is_elementwise() { 1 } else { size };
    let width = match reduces(routine) {
        true if blocks * WIDE <= 2 * most && random.u8(..8) == 0 => WIDE,
        true => pick(random, &[2, 6, 8, 12]),
        false => 1,
    };
    let [least, most] = [least, most].map(|len| (len / blocks / width).max(1) as f64);
    Case {
        routine,
        root: if routine.has_root() {
            random.usize(..size)
        } else {
            0
        },
        count: (least * (most / least).powf(random.f64())).round() as usize,
        width,
        algebra: pick(random, &[Algebra::Commutative, Algebra::Ordered]),
        is_in_place: random.bool(),
        is_scattered: random.u8(..4) == 0,
        late: (random.u8(..6) == 0).then(|| random.usize(..size)),
    }
}

fn regular_routines() -> impl Iterator<Item = Routine> {
    (Routine::ALL.iter().copied()).filter(|routine| !routine.is_pairwise())
}

fn check_all_sizes(placement: Placement) {
    let random = &mut Rng::with_seed(placement as u64);
    for size in 1..=MOST_RANKS {
        let mut capacities = [0, LEAST_CAPACITY, pick(random, &LARGER_CAPACITIES)];
        capacities.rotate_left((size + placement as usize) % 3);
        // The larger worlds take the capacities in turn.
        let count = if size <= 12 { capacities.len() } else { 1 };
        for &capacity in &capacities[..count] {
            let pairwise = pick(random, &Routine::ALL[Gatherv as usize..]);
            let routines = regular_routines().chain([pairwise]);
            let mut cases = Vec::from_iter(routines.map(|routine| {
                let lens = pick(random, &[[1, 2 << 10], [2 << 10, 48 << 10]]);
                case(routine, size, lens, random)
            }));
            random.shuffle(&mut cases);
            world(size, placement, capacity, random).run(&cases, random);
        }
    }
}

#[test]
fn results_are_right_on_one_host() {
    check_all_sizes(OneHost);
}

#[test]
fn results_are_right_with_a_host_for_each_rank() {
    check_all_sizes(Apart);
}

#[test]
fn results_are_right_on_hosts_that_are_filled_in_turn() {
    check_all_sizes(Filled);
}

#[test]
fn results_are_right_on_hosts_that_take_ranks_round_robin() {
    check_all_sizes(RoundRobin);
}

#[test]
fn results_are_right_on_unequal_hosts() {
    check_all_sizes(Unequal);
}

#[test]
fn results_are_right_on_unequal_hosts_in_any_order() {
    check_all_sizes(Shuffled);
}

#[test]
fn pairwise_results_are_right() {
    let random = &mut Rng::with_seed(10);
    for size in 1..=MOST_RANKS {
        let mut cases = Vec::from_iter(
            Routine::ALL[Gatherv as usize..]
                .iter()
                .map(|&routine| case(routine, size, [1, 32 << 10], random)),
        );
        random.shuffle(&mut cases);
        world(size, Apart, 0, random).run(&cases, random);
    }
}

#[test]
fn results_are_right_in_pipelines_of_long_pieces() {
    let random = &mut Rng::with_seed(11);
    for (placement, capacity) in PLACEMENTS
        .into_iter()
        .flat_map(|placement| [(placement, 0), (placement, MOST_CAPACITY)])
    {
        let size = random.usize(2..=9);
        let cases = Vec::from_iter(
            regular_routines().map(|routine| case(routine, size, [200 << 10, 700 << 10], random)),
        );
        world(size, placement, capacity, random).run(&cases, random);
    }
}

#[test]
fn results_are_right_on_hosts_of_many_members() {
    let random = &mut Rng::with_seed(12);
    for (size, placement) in [(64, OneHost), (131, OneHost), (70, Unequal), (70, Shuffled)] {
        let cases = Vec::from_iter(
            regular_routines().map(|routine| case(routine, size, [256, 32 << 10], random)),
        );
        world(size, placement, LEAST_CAPACITY, random).run(&cases, random);
    }
}

#[test]
fn ranks_that_run_ahead_of_a_late_one_do_not_overwrite_their_posts() {
    let random = &mut Rng::with_seed(13);
    for routine in [Broadcast, Reduce, Scan, Gather, Scatter] {
        for (size, placement, most) in [
            (2, OneHost, 16),
            (5, OneHost, 4 << 10),
            (18, OneHost, 64),
            (8, Filled, 1 << 10),
        ] {
            let root = usize::from(routine.has_root());
            let reader = match routine {
                Reduce | Gather => root,
                Scan => size - 1,
                _ => 0,
            };
            let mut cases = Vec::from_iter((0..80).map(|_| Case {
                root,
                late: None,
                ..case(routine, size, [1, most], random)
            }));
            cases[1].late = Some(reader);
            world(size, placement, LEAST_CAPACITY, random).run(&cases, random);
        }
    }
}

#[test]
fn no_rank_leaves_a_barrier_before_a_late_one_has_entered() {
    let random = &mut Rng::with_seed(14);
    for (size, placement) in [2, 3, 7, 12, 19]
        .into_iter()
        .flat_map(|size| PLACEMENTS.map(|placement| (size, placement)))
    {
        let barrier = case(Barrier, size, [1, 1], random);
        let cases = Vec::from_iter((0..size).map(|late| Case {
            late: Some(late),
            ..barrier
        }));
        for capacity in [0, LEAST_CAPACITY] {
            world(size, placement, capacity, random).run(&cases, random);
        }
    }
}

#[test]
fn a_reduction_has_the_same_bits_whatever_its_length_root_board_or_crowding() {
    let random = &mut Rng::with_seed(15);
    for (size, placement) in [3, 6, 11, 19]
        .into_iter()
        .flat_map(|size| PLACEMENTS.map(|placement| (size, placement)))
    {
        let (layout, mut known) = (world(size, placement, 0, random), HashMap::new());
        let (algebra, width) = (
            Algebra::Chaotic {
                commutes: random.u8(..4) > 0,
            },
            8,
        );
        for (capacity, crowded) in [
            (0, 0),
            (0, u64::MAX),
            (LEAST_CAPACITY, u64::MAX),
            (MOST_CAPACITY, 0),
        ] {
            let mut cases = Vec::new();
            for routine in regular_routines().filter(|&routine| reduces(routine)) {
                let blocks = if routine.is_elementwise() { 1 } else { size };
                for count in [random.usize(1..8), random.usize(1 << 9..5 << 10) / blocks] {
                    cases.push(Case {
                        count,
                        width,
                        algebra,
                        ..case(routine, size, [1, 1], random)
                    });
                }
            }
            let world = World {
                capacity,
                crowded,
                ..layout.clone()
            };
            for (rank, outputs) in world.run(&cases, random).into_iter().enumerate() {
                for (case, output) in cases
                    .iter()
                    .zip(outputs)
                    .filter(|(_, output)| !output.is_empty())
                {
                    // The number of terms in a prefix, or `None` for the total.
                    let terms = match case.routine {
                        Exscan if rank == 0 => continue,
                        Exscan => Some(rank),
                        Scan => Some(rank + 1),
                        _ => None,
                    };
                    let first = known
                        .entry(terms)
                        .or_insert_with(|| output[..width].to_vec());
                    assert!(
                        output == first.repeat(output.len() / width),
                        "rank {rank} has other bits in {case:?}"
                    );
                }
            }
        }
    }
}
