//! Where a plan's bytes lie, for those who do something else with them than copy.

use std::ops::Range;

use super::node::Node;

/// What is known of a node's runs of bytes without visiting them.
#[derive(Debug)]
pub(super) struct Outline {
    pub bounds: Range<isize>,
    pub runs: usize,
    /// Every run's length is a multiple of it.
    pub grain: usize,
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The bounds of `count` things, at least one, that lie `stride` apart. `None` if they overflow.
#[inline]
pub(super) fn repeated(first: &Range<isize>, count: usize, stride: isize) -> Option<Range<isize>> {
    let to_last = isize::try_from(count - 1).ok()?.checked_mul(stride)?;
    Some(first.start.checked_add(to_last.min(0))?..first.end.checked_add(to_last.max(0))?)
}

impl Outline {
    pub fn of(node: &Node) -> Option<Self> {
        let (one, count, stride) = match node {
            Node::Blocks(blocks) => {
                let bounds = blocks.offset..blocks.offset.checked_add_unsigned(blocks.len)?;
                let (runs, grain) = (1, blocks.len);
                (
                    Self {
                        bounds,
                        runs,
                        grain,
                    },
                    blocks.count,
                    blocks.stride,
                )
            }
            Node::Repeat {
                count,
                stride,
                body,
                ..
            } => (Self::of(body)?, *count, *stride),
            Node::Sequence(parts) => {
                let mut parts = parts.iter().map(|(part, _)| Self::of(part));
                let first = parts.next()??;
                return parts.try_fold(first, |all, part| Some(all.and(part?)));
            }
        };
        Some(Self {
            bounds: repeated(&one.bounds, count, stride)?,
            runs: one.runs * count,
            ..one
        })
    }

    fn and(self, next: Self) -> Self {
        Self {
            bounds: self.bounds.start.min(next.bounds.start)..self.bounds.end.max(next.bounds.end),
            runs: self.runs + next.runs,
            grain: gcd(self.grain, next.grain),
        }
    }
}

/// Gives `each` the offset of every round of a loop that has some of `packed`, and its share of that.
#[inline(always)]
fn rounds(
    (first, stride): (isize, isize),
    size: usize,
    packed: Range<usize>,
    mut each: impl FnMut(isize, Range<usize>),
) {
    let mut offset = first.wrapping_add(stride.wrapping_mul((packed.start / size) as isize));
    let (mut skip, mut left) = (packed.start % size, packed.len());
    while left > 0 {
        let len = left.min(size - skip);
        each(offset, skip..skip + len);
        (offset, skip, left) = (offset.wrapping_add(stride), 0, left - len);
    }
}

pub(super) fn visit(
    node: &Node,
    base: isize,
    packed: Range<usize>,
    run: &mut impl FnMut(isize, usize),
) {
    match node {
        Node::Blocks(blocks) => {
            let first = (base.wrapping_add(blocks.offset), blocks.stride);
            rounds(first, blocks.len, packed, |offset, part| {
                run(offset.wrapping_add_unsigned(part.start), part.len());
            });
        }
        Node::Repeat {
            stride,
            body,
            body_size,
            ..
        } => {
            rounds((base, *stride), *body_size, packed, |offset, part| {
                visit(body, offset, part, run)
            });
        }
        Node::Sequence(parts) => {
            for (part, end) in &parts[parts.partition_point(|(_, end)| *end <= packed.start)..] {
                let start = end - part.size();
                if start >= packed.end {
                    break;
                }
                visit(
                    part,
                    base,
                    packed.start.saturating_sub(start)..packed.end.min(*end) - start,
                    run,
                );
            }
        }
    }
}
