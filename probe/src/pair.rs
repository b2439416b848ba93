//! Latency and bandwidth from each of two ranks to the other, as lines of `rucx-probe NAME VALUE`.
//!
//! Each figure is the best of many samples: other work can only make a sample worse, and a slow
//! network makes them all so.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::mpi;
use crate::world::World;

const MESSAGE: usize = 1 << 20;
const MOST_MESSAGES: u8 = 16;
const ROUND_TRIPS: u32 = 8;
const ENOUGH_SAMPLES: u32 = 12;
const TIME_FOR_LATENCY: Duration = Duration::from_millis(15);
const TIME_FOR_BANDWIDTH: Duration = Duration::from_millis(60);
/// The order that ends the follower's turn. Any other is a number of long messages to await.
const DONE: u8 = u8::MAX;

pub fn measure(directory: &Path) -> Result<(), String> {
    let world = World::start(directory)?;
    // This also opens the connections.
    let peer = mpi::trade_payloads(&world)?;
    let mut link = Link {
        world: &world,
        peer,
        buffer: vec![1; MESSAGE],
    };
    let (start, delay_before) = (Instant::now(), delay());
    let mut figures = (0.0, 0.0);
    for leader in 0..2 {
        match leader == world.rank {
            true => figures = link.lead(),
            false => link.follow(),
        }
    }
    let crowding = (delay() - delay_before) / start.elapsed().as_secs_f64();
    let (latency, bandwidth) = figures;
    println!("rucx-probe figures {latency:e} {bandwidth:e} {crowding:.3}");
    world.end()
}

/// For how many seconds this thread has been ready to run, and had no processor.
fn delay() -> f64 {
    let text = fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    let nanoseconds = text.split(' ').nth(1).and_then(|field| field.parse().ok());
    nanoseconds.unwrap_or(0.0) / 1e9
}

/// The least sample within `time`. Where samples are slow, it takes longer to get enough of them.
fn least(time: Duration, mut sample: impl FnMut() -> f64) -> f64 {
    let start = Instant::now();
    let (mut least, mut count) = (sample().min(sample()), 2);
    while start.elapsed()
        < if count < ENOUGH_SAMPLES {
            5 * time
        } else {
            time
        }
    {
        (least, count) = (least.min(sample()), count + 1);
    }
    least
}

struct Link<'a> {
    world: &'a World,
    peer: i32,
    buffer: Vec<u8>,
}

impl Link<'_> {
    /// Seconds for one way, and bytes a second.
    fn lead(&self) -> (f64, f64) {
        let latency = least(TIME_FOR_LATENCY, || {
            let time: Duration = (0..ROUND_TRIPS).map(|_| self.deliver(0)).sum();
            time.as_secs_f64() / f64::from(2 * ROUND_TRIPS)
        });
        let mut messages = 1;
        let time_for_a_byte = least(TIME_FOR_BANDWIDTH, || {
            let (time, bytes) = (self.deliver(messages), usize::from(messages) * MESSAGE);
            // A fast network needs a longer burst to show its speed.
            if time < TIME_FOR_BANDWIDTH / 16 {
                messages = MOST_MESSAGES.min(2 * messages);
            }
            time.as_secs_f64() / bytes as f64
        });
        self.world.send(&[DONE], self.peer);
        (latency, time_for_a_byte.recip())
    }

    /// The time until the peer has confirmed an order and that many long messages.
    fn deliver(&self, messages: u8) -> Duration {
        let start = Instant::now();
        self.world.send(&[messages], self.peer);
        (0..messages).for_each(|_| self.world.send(&self.buffer, self.peer));
        self.world.receive(&mut [0], self.peer);
        start.elapsed()
    }

    fn follow(&mut self) {
        loop {
            let mut order = [0];
            self.world.receive(&mut order, self.peer);
            if order == [DONE] {
                return;
            }
            (0..order[0]).for_each(|_| self.world.receive(&mut self.buffer, self.peer));
            self.world.send(&order, self.peer);
        }
    }
}
