//! Prefix reductions. A rank's terms are grouped alike on the board and by messages.

use super::group::Group;
use super::setting::{MESSAGE_LAG, Pieces, Setting};
use super::tree::{self, Radix};
use crate::collective::builder::{Builder, Grouping};
use crate::collective::call::Shape;
use crate::collective::layout::Layout;
use crate::collective::schedule::Span;

/// The last rank reads every other's term, which pays up to so many bytes.
const MOST_READ: usize = 32 << 10;
/// So few ranks read each other's terms at any length.
const FEW: usize = 4;
/// Up to so many ranks a chain's further steps cost little, and each rank sends its vector only once.
const MOST_CHAINED: usize = 8;
/// The longest that leaves with no wait for its receive.
const LINK: usize = 64 << 10;

#[inline(always)]
pub fn scan_grouping(size: usize) -> Grouping {
    match size <= MOST_CHAINED {
        true => Grouping::Chained,
        false => Grouping::Binomial,
    }
}

/// Unless it `is_inclusive`, rank 0 has no output.
pub fn scan(
    builder: &mut Builder,
    setting: Setting,
    shape: Shape,
    is_inclusive: bool,
    input: Span,
    output: Span,
) {
    let (&Layout { rank, size, .. }, width) = (setting.layout, shape.width);
    let (group, grouping) = (setting.all(false, width), scan_grouping(size));
    if !group.is_on_board || size > FEW && size * input.len > MOST_READ {
        let (pieces, algorithm): (_, fn(&mut _, _, _, _, _)) = match grouping {
            Grouping::Chained => (Pieces::new(input.len, LINK, width), along_chain),
            _ => (
                setting.pieces(Group::of_ranks(setting.layout), input.len, width, 1),
                by_doubling,
            ),
        };
        return builder.pipeline(pieces.count, MESSAGE_LAG, |builder, piece| {
            let output = (is_inclusive || rank > 0).then(|| pieces.of(output, piece));
            algorithm(
                builder,
                (rank, size),
                is_inclusive,
                pieces.of(input, piece),
                output,
            );
        });
    }
    let (levels, pieces) = (
        tree::butterfly(group, Radix::FLAT, None),
        setting.pieces(group, input.len, width, 1),
    );
    builder.pipeline(pieces.count, setting.lag(group), |builder, piece| {
        let input = pieces.of(input, piece);
        let terms = levels[0].share(
            builder,
            input,
            |_| Some(input.len),
            |from, to| from <= to,
            |_| None,
        );
        let terms = &terms[..rank + usize::from(is_inclusive)];
        if !terms.is_empty() {
            builder.combine(terms, grouping, pieces.of(output, piece));
        }
    });
}

/// Each rank adds its term to the sum that it gets, and passes that on. Messages go only upwards, so no rank waits
/// for one that waits for it, and each counts only its own rounds.
fn along_chain(
    builder: &mut Builder,
    (rank, size): (usize, usize),
    is_inclusive: bool,
    input: Span,
    output: Option<Span>,
) {
    let (mut sum, has_successor) = (input, rank + 1 < size);
    if let Some(output) = output.filter(|_| rank > 0) {
        let theirs = builder.scratch(input.len);
        builder.receive(rank - 1, theirs);
        builder.end_round();
        sum = if is_inclusive {
            output
        } else {
            builder.scratch(input.len)
        };
        if is_inclusive || has_successor {
            builder.reduce(theirs, input, sum);
        }
        if !is_inclusive {
            builder.copy(theirs, output);
        }
    }
    if has_successor {
        builder.send(rank + 1, sum);
    }
    output
        .filter(|_| rank == 0)
        .inspect(|&output| builder.copy(input, output));
}

/// In each round the two halves of every aligned run of ranks trade their totals.
fn by_doubling(
    builder: &mut Builder,
    (rank, size): (usize, usize),
    is_inclusive: bool,
    input: Span,
    output: Option<Span>,
) {
    let [total, theirs] = [(); 2].map(|_| builder.scratch(input.len));
    builder.copy(input, total);
    let mut prefix = is_inclusive.then_some(input);
    for distance in (0..size.next_power_of_two().ilog2()).map(|bit| 1 << bit) {
        let (partner, is_upper) = (rank ^ distance, rank & distance != 0);
        // The total of a run is wanted only if a rank follows it.
        let has_successor = (rank | (2 * distance - 1)) + 1 < size;
        if partner < size && (has_successor || !is_upper) {
            builder.send(partner, total);
        }
        if has_successor || is_upper {
            builder.receive(partner, theirs);
        }
        builder.end_round();
        if let Some(output) = output.filter(|_| is_upper) {
            match prefix.replace(output) {
                Some(prefix) => builder.reduce(theirs, prefix, output),
                None => builder.copy(theirs, output),
            }
        }
        match (has_successor, is_upper) {
            (true, true) => builder.reduce(theirs, total, total),
            (true, false) => builder.reduce(total, theirs, total),
            (false, _) => {}
        }
    }
    if let Some((prefix, output)) = prefix.zip(output) {
        builder.copy(prefix, output);
    }
}
