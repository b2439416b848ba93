//! Records an algorithm's steps, and overlaps the rounds of a long call's pieces.

use super::board::footprint;
use super::schedule::{Area, Schedule, Span, Step};

const LINE: usize = 64;

enum Entry {
    Step(Step),
    /// A round ends here.
    Round,
    /// All members of the host take a slot here. Slots are numbered anew in the order of these.
    Slot(u32),
}

/// How the terms of a reduction are grouped. They always keep their order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    /// The first terms pair up until a power of two is left, and those form a full binary tree.
    Folded,
    /// The most terms that form a full binary tree, then the most of the rest, and so on.
    Binomial,
    /// Each term joins the sum of all before it.
    Chained,
}

impl Grouping {
    /// How many of the terms make the left operand of the last operation.
    pub fn split(self, terms: usize) -> usize {
        let leaves = 1 << terms.ilog2();
        match self {
            Self::Folded => leaves / 2 + (terms - leaves).min(leaves / 2),
            Self::Binomial => terms.next_power_of_two() / 2,
            Self::Chained => terms - 1,
        }
    }
}

#[derive(Default)]
pub struct Builder {
    entries: Vec<Entry>,
    transfers: u32,
    awaited: u32,
    slots: u32,
    scratch: usize,
    /// The most that the posts of a pipeline hold at once, if there is one.
    pipelined_window: Option<usize>,
}

fn posted_len(step: &Step) -> usize {
    match *step {
        Step::Post { bytes, .. } => footprint(bytes.len),
        Step::Open { len, .. } => footprint(len as usize),
        _ => 0,
    }
}

impl Builder {
    /// Most short calls need no more room than it has.
    pub fn new() -> Self {
        let entries = Vec::with_capacity(11);
        Self {
            entries,
            ..Self::default()
        }
    }

    fn push(&mut self, step: Step) {
        self.entries.push(Entry::Step(step));
    }

    fn next_transfer(&mut self) -> u32 {
        self.transfers += 1;
        self.transfers - 1
    }

    pub fn send(&mut self, to: usize, bytes: Span) {
        let (to, transfer) = (to as u32, self.next_transfer());
        self.push(Step::Send {
            to,
            bytes,
            transfer,
        });
    }

    pub fn receive(&mut self, from: usize, into: Span) {
        let (from, transfer) = (from as u32, self.next_transfer());
        self.push(Step::Receive {
            from,
            into,
            transfer,
        });
    }

    /// Waits for the round's messages. In a pipeline all members must end as many rounds, even empty ones.
    pub fn end_round(&mut self) {
        self.entries.push(Entry::Round);
        if self.awaited < self.transfers {
            self.push(Step::Await(self.awaited..self.transfers));
            self.awaited = self.transfers;
        }
    }

    pub fn scratch(&mut self, len: usize) -> Span {
        let start = self.scratch;
        self.scratch += len.next_multiple_of(LINE);
        Area::Scratch.at(start..start + len)
    }

    /// An empty post is still waited for.
    pub fn copy(&mut self, from: Span, into: Span) {
        assert!(from.len == into.len, "{from:?} is copied to {into:?}");
        if from == into || from.len == 0 && !matches!(from.area, Area::Posted { .. }) {
            return;
        }
        let adjoins = |last: Span, next: Span| last.area == next.area && last.end() == next.start;
        match self.entries.last_mut() {
            Some(Entry::Step(Step::Copy {
                from: source,
                into: target,
            })) if adjoins(*source, from) && adjoins(*target, into) => {
                source.len += from.len;
                target.len += into.len;
            }
            _ => self.push(Step::Copy { from, into }),
        }
    }

    pub fn reduce(&mut self, left: Span, right: Span, into: Span) {
        assert!(left.len == into.len && right.len == into.len);
        self.push(Step::Reduce { left, right, into });
    }

    /// Reduces all the terms, of which any may be `into`.
    pub fn combine(&mut self, terms: &[Span], grouping: Grouping, into: Span) {
        match terms {
            _ if into.len == 0 => terms.iter().for_each(|&term| self.copy(term, into)),
            [only] => self.copy(*only, into),
            _ => self.combine_at(0, terms, grouping, into),
        }
    }

    /// The temporary blocks from `depth` on are free.
    fn combine_at(&mut self, depth: usize, terms: &[Span], grouping: Grouping, into: Span) {
        let (left, right) = terms.split_at(grouping.split(terms.len()));
        let mut operand = |depth: usize, terms: &[Span]| match terms {
            [only] => *only,
            _ => {
                let start = depth * into.len.next_multiple_of(LINE);
                let block = Area::Temporary.at(start..start + into.len);
                self.combine_at(depth, terms, grouping, block);
                block
            }
        };
        let operands = (operand(depth, left), operand(depth + 1, right));
        self.reduce(operands.0, operands.1, into);
    }

    /// Every member of the host must take it, whether it posts, reads or does neither.
    pub fn slot(&mut self) -> u32 {
        self.entries.push(Entry::Slot(self.slots));
        self.slots += 1;
        self.slots - 1
    }

    /// Posts the parts, one after another.
    pub fn post(&mut self, slot: u32, parts: &[Span]) {
        if let [bytes] = *parts {
            return self.push(Step::Post { slot, bytes });
        }
        let len = parts.iter().map(|part| part.len as u32).sum();
        self.push(Step::Open { slot, len });
        let mut start = 0;
        for &part in parts {
            self.copy(part, Area::Open.at(start..start + part.len));
            start += part.len;
        }
        self.push(Step::Publish);
    }

    /// Records each piece by itself, and lets every piece's round run beside the next round of the piece
    /// that is `lag` before it. So a message and its receive must lie in the same round, and a post is read
    /// in the next.
    pub fn pipeline(
        &mut self,
        pieces: usize,
        lag: usize,
        mut record: impl FnMut(&mut Self, usize),
    ) {
        if pieces <= 1 {
            return (0..pieces).for_each(|piece| record(self, piece));
        }
        self.end_round();
        let (earlier, base) = (std::mem::take(&mut self.entries), self.scratch);
        // For each round the entries of every piece, and the most that one of them posts.
        let (mut rounds, mut stride) = (Vec::<(Vec<Vec<Entry>>, usize)>::new(), 0);
        for piece in 0..pieces {
            self.scratch = base;
            record(self, piece);
            self.end_round();
            stride = stride.max(self.scratch - base);
            let mut entries = self.entries.drain(..).peekable();
            for round in 0.. {
                if entries.peek().is_none() {
                    break;
                } else if rounds.len() == round {
                    rounds.push(((0..pieces).map(|_| Vec::new()).collect(), 0));
                }
                let own = Vec::from_iter(
                    entries
                        .by_ref()
                        .take_while(|it| !matches!(it, Entry::Round)),
                );
                let posted = own.iter().filter_map(Entry::step).map(posted_len).sum();
                rounds[round].1 = rounds[round].1.max(posted);
                rounds[round].0[piece] = own;
            }
        }
        let span = (rounds.len() - 1) * lag;
        let live = pieces.min(span + 1);
        self.entries = earlier;
        for time in 0..pieces + span {
            for (round, (by_piece, _)) in rounds.iter_mut().enumerate() {
                let Some(piece) = time
                    .checked_sub(round * lag)
                    .filter(|&piece| piece < pieces)
                else {
                    continue;
                };
                for mut entry in std::mem::take(&mut by_piece[piece]) {
                    if let Entry::Step(step) = &mut entry {
                        let own = step
                            .spans_mut()
                            .filter(|it| it.area == Area::Scratch && it.start >= base);
                        own.for_each(|span| span.start += piece % live * stride);
                    }
                    self.entries.push(entry);
                }
            }
        }
        self.scratch = base + live * stride;
        let posts = || rounds.iter().map(|&(_, posted)| posted);
        let window = pieces.min(lag + 1) * posts().sum::<usize>() + posts().max().unwrap_or(0);
        self.pipelined_window = self.pipelined_window.max(Some(window));
    }

    pub fn finish(mut self) -> Schedule {
        self.end_round();
        let mut schedule = Schedule {
            steps: Vec::with_capacity(self.entries.len()),
            transfers: self.transfers as usize,
            ..Schedule::default()
        };
        let (mut numbers, mut posted, mut longest) = (vec![0; self.slots as usize], 0, 0);
        for entry in self.entries {
            match entry {
                Entry::Round => {}
                Entry::Slot(slot) => {
                    numbers[slot as usize] = schedule.slots;
                    schedule.slots += 1;
                }
                Entry::Step(mut step) => {
                    if let Step::Post { slot, .. } | Step::Open { slot, .. } = &mut step {
                        *slot = numbers[*slot as usize];
                        posted += posted_len(&step);
                        longest = longest.max(posted_len(&step));
                    }
                    for span in step.spans_mut() {
                        let end = span.end();
                        let reach = match &mut span.area {
                            Area::Input => &mut schedule.input_len,
                            Area::Output => &mut schedule.output_len,
                            Area::Scratch => &mut schedule.scratch_len,
                            Area::Temporary => &mut schedule.temporary_len,
                            Area::Open => continue,
                            Area::Posted { slot, .. } => {
                                *slot = numbers[*slot as usize];
                                continue;
                            }
                        };
                        *reach = end.max(*reach);
                    }
                    schedule.steps.push(step);
                }
            }
        }
        schedule.window = posted + longest;
        if let Some(window) = self.pipelined_window {
            schedule.window = window.max(2 * longest);
            schedule.steps = with_releases(schedule.steps, schedule.slots);
        }
        schedule
    }
}

impl Entry {
    fn step(&self) -> Option<&Step> {
        match self {
            Self::Step(step) => Some(step),
            _ => None,
        }
    }
}

/// Releases each slot as soon as no later step reads it or one before it.
fn with_releases(steps: Vec<Step>, slots: u32) -> Vec<Step> {
    let (mut reversed, mut needed) = (Vec::with_capacity(steps.len()), slots);
    for mut step in steps.into_iter().rev() {
        let read = step.spans_mut().filter_map(|span| match span.area {
            Area::Posted { slot, .. } => Some(slot),
            _ => None,
        });
        if let Some(first) = read.min().filter(|&first| first < needed) {
            reversed.push(Step::Release(std::mem::replace(&mut needed, first)));
        }
        reversed.push(step);
    }
    reversed.extend((needed > 0).then_some(Step::Release(needed)));
    reversed.reverse();
    reversed
}
