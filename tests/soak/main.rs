//! The long runs of `make soak`. `SOAK_MINUTES`, `SOAK_SEED`, `SOAK_JOBS` and `SOAK_CLIENTS` change them.

mod clients;

use std::env;
use std::time::Duration;

use rucx_tests::{Job, Lab, Topology, soak};

const RANKS: u64 = 4;
const SAMPLES: u32 = 30;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| {
        (text.parse()).unwrap_or_else(|_| panic!("{name} must be a whole number, not `{text}`"))
    })
}

/// The highest value in each third of the run.
fn peaks(values: &[u64]) -> [u64; 3] {
    let mut thirds = values.chunks(values.len().div_ceil(3));
    [(); 3].map(|()| *thirds.next().unwrap().iter().max().unwrap())
}

#[test]
fn random_traffic_survives_rails_that_come_and_go() {
    let duration = Duration::from_secs(60 * setting("SOAK_MINUTES", 30));
    let outcome = soak::run(duration, setting("SOAK_SEED", 1), SAMPLES);
    let (samples, summary): (Vec<_>, Vec<_>) =
        (outcome.stdout.lines()).partition(|line| line.starts_with("sample "));
    println!("{}", summary.join("\n"));

    // Pools keep their high-water mark, which rises a little for as long as the traffic is random.
    let allowances = [
        ("allocated bytes", 2 << 20),
        ("committed bytes", 8 << 20),
        ("descriptors", 4),
    ];
    let mut growing = Vec::new();
    for rank in 0..RANKS {
        let prefix = format!("sample {rank} ");
        let rows = samples.iter().filter_map(|line| line.strip_prefix(&prefix));
        for (column, (name, allowance)) in allowances.into_iter().enumerate() {
            let value = |row: &str| row.split(' ').nth(column).unwrap().parse().unwrap();
            let series: Vec<_> = rows.clone().map(value).collect();
            let peaks = peaks(&series);
            println!("rank {rank}, most {name} in each third: {peaks:?}");
            if peaks[2] > peaks[0] + allowance {
                growing.push(format!("rank {rank}, {name}: {series:?}"));
            }
        }
    }
    assert!(growing.is_empty(), "{}", growing.join("\n"));
}

#[test]
fn jobs_start_meet_and_end_every_time() {
    let topologies = [Topology::Shm, Topology::Tcp, Topology::Hosts(Lab::of(2))];
    let programs = [Job::new("basic", "barrier"), Job::shmem("basic", "barrier")];
    let jobs: Vec<_> = (programs.iter())
        .flat_map(|job| topologies.iter().map(|place| job.clone().on(place.clone())))
        .collect();
    let count = setting("SOAK_JOBS", 2000);
    for job in jobs.iter().cycle().take(count as usize) {
        job.run().quiet_traffic();
    }
    println!("{count} jobs ended cleanly");
}
