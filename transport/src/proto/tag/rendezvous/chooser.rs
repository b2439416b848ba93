//! Which of the ways between two buffers on one host is the fastest from one sender, by length.

use std::time::Duration;

use crate::types::learner::{Learner, Pick};
use crate::types::slab::SlabKey;
use crate::types::statistics::Choice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    /// Through the link's buffers.
    Pipeline,
    /// The receiver reads at the match, and so needs no core for the sender.
    Read,
    /// The receiver reads from the back while the sender writes from the front.
    Both,
    /// A pipeline whose receiver stores past its cache.
    Streaming,
}

impl Way {
    pub fn is_by_frames(self) -> bool {
        matches!(self, Self::Pipeline | Self::Streaming)
    }
}

const WAYS: [(Way, &str); 4] = [
    (Way::Pipeline, "pipeline"),
    (Way::Read, "receiver-copies"),
    (Way::Both, "both-copy"),
    (Way::Streaming, "streaming-pipeline"),
];
/// A shorter message is never streamed, since a program that reads it from memory would lose far more than
/// the handicap.
const LEAST_STREAMED: usize = 4 << 20;
/// Each power of two in this range starts a class of lengths.
const CLASSES: std::ops::RangeInclusive<u32> = 13..=25;
/// Messages of a class before its first trial, which a few long messages would not repay.
const PATIENCE: u64 = 128;
/// What the program pays later, which no timing here sees. A single copy leaves the send buffer's lines in the
/// receiver's cache, and streaming leaves those of the receive buffer in none.
const HANDICAP: f32 = 1.1;

/// Messages that overlap are timed together, up to so many. The first of a stream waits for all the others' answers.
const MOST_TIMED: u8 = 16;

/// The messages that are being timed.
struct Sample {
    /// The last of them.
    receive: SlabKey,
    messages: u8,
    class: usize,
    way: Way,
    since: Duration,
    /// All that have come from its sender in that way since, of whichever message.
    bytes: usize,
}

fn class_of(len: usize) -> usize {
    (len.max(1).ilog2().clamp(*CLASSES.start(), *CLASSES.end()) - CLASSES.start()) as usize
}

#[derive(Default)]
pub(super) struct Chooser {
    learners: Vec<Option<Learner>>,
    sample: Option<Sample>,
}

impl Chooser {
    /// The way for a message of `len` bytes. Only one that `is_first`, with no other under way, can start
    /// a timing. If it is to be timed, `start` is asked for the time.
    pub fn choose(
        &mut self,
        (receive, is_first): (SlabKey, bool),
        len: usize,
        guess: Way,
        start: impl FnOnce() -> Duration,
    ) -> Way {
        let class = class_of(len);
        if self.learners.len() <= class {
            self.learners.resize_with(class + 1, || None);
        }
        let ways = WAYS.len() - usize::from(len < LEAST_STREAMED);
        let learner = self.learners[class]
            .get_or_insert_with(|| Learner::new(ways, guess as usize, PATIENCE));
        learner.guess(guess as usize);
        if let Some(sample) = &mut self.sample
            && !is_first
            && sample.class == class
            && sample.messages < MOST_TIMED
        {
            (sample.receive, sample.messages) = (receive, sample.messages + 1);
            return WAYS[learner.pick().way].0;
        } else if !is_first || self.sample.is_some() {
            learner.count();
            // A read would hold up the pipeline that is being timed.
            return match &self.sample {
                Some(sample) if sample.way.is_by_frames() && sample.class == class => sample.way,
                Some(sample) if sample.way.is_by_frames() => Way::Pipeline,
                _ => WAYS[learner.best()].0,
            };
        }
        let Pick { way, on_trial } = learner.pick();
        let way = WAYS[way].0;
        // A way's first message brings the lines to where it keeps them.
        if on_trial > Some(0) {
            let (since, bytes) = (start(), 0);
            self.sample = Some(Sample {
                receive,
                messages: 1,
                class,
                way,
                since,
                bytes,
            });
        }
        way
    }

    /// So many bytes have come from the sender, by frames or directly.
    #[inline]
    pub fn note_bytes(&mut self, bytes: usize, by_frames: bool) {
        if let Some(sample) = &mut self.sample
            && by_frames == sample.way.is_by_frames()
        {
            sample.bytes = sample.bytes.saturating_add(bytes);
        }
    }

    /// How many messages of about `len` bytes may come before a trial needs them to be rendezvous.
    pub fn rest(&self, len: usize) -> u8 {
        let learner = self.learners.get(class_of(len)).and_then(Option::as_ref);
        learner.map_or(u8::MAX, |learner| {
            learner.rest().try_into().unwrap_or(u8::MAX)
        })
    }

    /// Counts a message that has taken the pipeline with no rendezvous.
    pub fn count(&mut self, len: usize) {
        if let Some(Some(learner)) = self.learners.get_mut(class_of(len)) {
            learner.count();
        }
    }

    /// The receive that is being timed.
    #[inline]
    pub fn timed(&self) -> Option<SlabKey> {
        Some(self.sample.as_ref()?.receive)
    }

    /// Whether the next message may be timed with it.
    pub fn may_extend(&self) -> bool {
        self.sample
            .as_ref()
            .is_some_and(|sample| sample.messages < MOST_TIMED)
    }

    /// That receive has all its bytes at `now`.
    pub fn finish(&mut self, now: Duration) {
        if let Some(sample) = self.sample.take()
            && let Some(learner) = &mut self.learners[sample.class]
        {
            let handicap = match sample.way {
                Way::Pipeline => 1.0,
                _ => HANDICAP,
            };
            let took = now.saturating_sub(sample.since);
            learner.record(took.as_nanos() as f32 * handicap, sample.bytes.max(1));
        }
    }

    pub fn choices(&self) -> impl Iterator<Item = Choice> {
        self.learners
            .iter()
            .zip(CLASSES)
            .filter_map(|(learner, power)| {
                Some(Choice {
                    subject: "rendezvous",
                    from_bytes: 1 << power,
                    way: WAYS[learner.as_ref()?.learnt()?].1.to_owned(),
                })
            })
    }
}
