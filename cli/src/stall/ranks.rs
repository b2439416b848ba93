//! Asking the ranks.

use std::time::{Duration, Instant};

use rucx_record::stall::{Activity, Answer, Asker};
use rustix::time::{ClockId, clock_gettime};

use super::processes::{Process, State};

/// A rank that waits answers within milliseconds. One that stays silent for this long is outside MPI.
const PATIENCE: Duration = Duration::from_millis(600);
/// Between two collections of the answers, in which a rank's other threads give theirs.
const PAUSE: Duration = Duration::from_millis(50);
/// It is above [`PATIENCE`], so all that have been idle for so long were so at the same time.
const STALLED_AFTER: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default)]
pub struct Rank {
    pub process: Process,
    /// One for each thread that is in a call.
    pub answers: Vec<Answer>,
}

impl Rank {
    pub fn number(&self) -> u32 {
        self.process.identity.rank
    }

    /// A rank that ends meanwhile just stays silent.
    fn with_asker<T: Default, E>(&self, work: impl FnOnce(Asker) -> Result<T, E>) -> T {
        let asker = Asker::open(&self.process.file).ok();
        asker.and_then(|asker| work(asker).ok()).unwrap_or_default()
    }
}

pub fn is_stalled(answer: &Answer) -> bool {
    answer.activity != Activity::Working && answer.idle >= STALLED_AFTER
}

pub fn ask(processes: Vec<Process>) -> Vec<Rank> {
    let now = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
    let (question, answers) = (now.as_nanos() as u64, Vec::new);
    let mut ranks = Vec::from_iter(processes.into_iter().map(|process| Rank {
        process,
        answers: answers(),
    }));
    for rank in &ranks {
        rank.with_asker(|asker| asker.ask(question));
    }
    let is_settled = |rank: &Rank| !rank.answers.is_empty() || rank.process.state == State::Stopped;
    let (start, mut is_last) = (Instant::now(), false);
    while !is_last {
        is_last = ranks.iter().all(is_settled) || start.elapsed() >= PATIENCE;
        std::thread::sleep(PAUSE);
        for rank in &mut ranks {
            rank.answers = rank.with_asker(|asker| asker.answers(question));
        }
    }
    for rank in &ranks {
        rank.with_asker(|asker| asker.withdraw(question));
    }
    ranks
}
