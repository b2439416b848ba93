//! Random accesses, and what they do to a model that lists every byte's place.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

use super::world::{Manner, Order};
use crate::datatype::{Plan, Shape};
use crate::fuzzing::memory::{SUM, XOR, kernels};
use crate::memory::Update;
use crate::proto::LONGEST_BATCHED;
use crate::proto::window::Action;
use crate::simulation::memory::Form;

/// More than a target keeps for one channel.
const LAYOUTS: usize = 24;

pub(super) fn update(code: u8, width: u8) -> Option<Update> {
    let kernel = kernels(code, width);
    Some(Update {
        code,
        width,
        kernel,
    })
}

/// A target's datatype, in which no two bytes overlap.
pub(super) struct Layout {
    plan: Arc<Plan>,
    /// Where the packed bytes of an element lie. All are within `first..first + extent.abs()`.
    cells: Vec<isize>,
    first: isize,
    extent: isize,
}

impl Layout {
    /// The plan of the first is longer than `frame`.
    pub fn several(random: &mut Rng, frame: usize) -> Vec<Self> {
        let mut all = vec![Self::new(random, frame / 16, false)];
        assert!(all[0].plan.encoded().len() > frame);
        all.resize_with(LAYOUTS, || {
            let (runs, are_long) = (random.usize(1..5), random.u8(..3) == 0);
            Self::new(random, runs, are_long)
        });
        all
    }

    fn new(random: &mut Rng, runs: usize, are_long: bool) -> Self {
        let first = random.isize(-100..100);
        let (mut blocks, mut end) = (Vec::new(), first);
        for _ in 0..runs {
            let len = match are_long {
                true => 8 * random.isize(16..50),
                false => random.isize(1..20),
            };
            blocks.push(end..end + len);
            end += len + random.isize(0..12);
        }
        random.shuffle(&mut blocks);
        let (count, stride) = (random.usize(1..3), end - first);
        let shape = |block: &Range<isize>| Shape::Blocks {
            offset: block.start,
            len: block.len(),
            count: 1,
            stride: 0,
        };
        let element = Shape::Repeat {
            count,
            stride,
            body: blocks.iter().map(shape).collect(),
        };
        let extent = count as isize * stride * [1, 1, -1][random.usize(..3)];
        let round = |round| (blocks.iter().cloned().flatten()).map(move |at| at + round * stride);
        Self {
            plan: Arc::new(Plan::new(&[element], extent)),
            cells: (0..count as isize).flat_map(round).collect(),
            first,
            extent,
        }
    }
}

/// An access, and where its packed bytes lie in the target's part.
pub(super) struct Modelled {
    pub order: Order,
    pub cells: Vec<u32>,
}

impl Modelled {
    pub fn contiguous(action: Action, update: Option<Update>, bytes: Range<usize>) -> Self {
        Self {
            order: Order {
                update,
                ..Order::new(action, bytes.start, bytes.len())
            },
            cells: (bytes.start as u32..bytes.end as u32).collect(),
        }
    }

    /// One that stays within `area`, which must hold a dozen bytes of any layout.
    pub fn random(
        random: &mut Rng,
        action: Action,
        area: Range<usize>,
        layouts: &[Layout],
    ) -> Self {
        let width = 1u8 << random.u8(..4);
        let update = match (action, random.u8(..4)) {
            (Action::Put | Action::Get | Action::CompareSwap, _) => None,
            // This width divides no fragment.
            (Action::Read, _) | (_, 0) => update(Update::REPLACE, 12),
            (_, 1) => update(XOR, width),
            _ => update(SUM, width),
        };
        let layout = (random.bool()).then(|| &layouts[random.usize(..layouts.len())]);
        let room = layout.map_or(area.len(), |layout| {
            area.len() / layout.extent.unsigned_abs() * layout.cells.len()
        });
        let len = match (action, random.u8(..12)) {
            (Action::CompareSwap, _) => width.into(),
            (_, 0..4) => random.usize(1..=16),
            (_, 4..7) => random.usize(1..=LONGEST_BATCHED),
            (_, 7) => LONGEST_BATCHED + random.usize(..2),
            (_, 8..11) => random.usize(1..8000),
            _ => random.usize(room / 2..=room),
        };
        let width = update.map_or(1, |update| usize::from(update.width));
        let len = (len.min(room) / width).max(1) * width;

        let Some(layout) = layout else {
            let start = random.usize(area.start..=area.end - len);
            return Self::contiguous(action, update, start..start + len).varied(random);
        };
        let count = len.div_ceil(layout.cells.len());
        let start = random.usize(area.start..=area.end - count * layout.extent.unsigned_abs());
        let at = start as isize - layout.first - (count as isize - 1) * layout.extent.min(0);
        let mut cells = Vec::with_capacity(count * layout.cells.len());
        for element in (0..count as isize).map(|index| at + index * layout.extent) {
            cells.extend(layout.cells.iter().map(|cell| (element + cell) as u32));
        }
        cells.truncate(len);
        let order = Order {
            update,
            at,
            plan: Some(layout.plan.clone()),
            ..Order::new(action, 0, len)
        };
        Self { order, cells }.varied(random)
    }

    /// With any operand, buffers and manner.
    pub fn varied(mut self, random: &mut Rng) -> Self {
        let order = &mut self.order;
        random.fill(&mut order.operand);
        order.form = [Form::Contiguous, Form::Contiguous, Form::Strided][random.usize(..3)];
        order.manner = match random.u8(..3) {
            0 => Manner::ByToken,
            1 if !order.fetches() && order.len <= LONGEST_BATCHED => Manner::AtOnce,
            _ => Manner::ByNextSynchronisation,
        };
        self
    }

    /// The accumulate after which this compare-and-swap finds what it expects.
    pub fn preparation(&self) -> Self {
        let order = Order {
            action: Action::Accumulate,
            operand: self.order.operand[self.order.len..].to_vec(),
            ..self.order.clone()
        };
        let cells = self.cells.clone();
        Self { order, cells }
    }

    /// Returns what it fetches.
    pub fn apply(&self, model: &mut [u8]) -> Vec<u8> {
        let (order, cells) = (&self.order, self.cells.iter().map(|&cell| cell as usize));
        let found: Vec<_> = cells.clone().map(|cell| model[cell]).collect();
        let mut new = order.operand.clone();
        match (order.action, order.update.map(|it| (it.code, it.width))) {
            (Action::CompareSwap, _) if new[order.len..] != found => new.clear(),
            (_, Some((XOR, _))) => (new.iter_mut().zip(&found)).for_each(|(new, old)| *new ^= old),
            (_, Some((SUM, width))) => {
                let width = usize::from(width);
                for (new, old) in new.chunks_mut(width).zip(found.chunks(width)) {
                    let mut sum = 0;
                    for (new, &old) in new.iter_mut().zip(old) {
                        sum = (sum >> 8) + u16::from(*new) + u16::from(old);
                        *new = sum as u8;
                    }
                }
            }
            _ => {}
        }
        cells.zip(new).for_each(|(cell, byte)| model[cell] = byte);
        if order.fetches() { found } else { Vec::new() }
    }
}
