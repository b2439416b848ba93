//! Prefix reductions. Both algorithms group a rank's terms as [`Grouping::Binomial`] does.

use super::group::Group;
use super::setting::{MESSAGE_LAG, Setting};
use super::tree::{self, Radix};
use crate::collective::builder::{Builder, Grouping};
use crate::collective::call::Shape;
use crate::collective::layout::Layout;
use crate::collective::schedule::Span;

/// The last rank reads every other's term, which pays up to so many bytes.
const MOST_READ: usize = 32 << 10;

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
    let group = setting.all(false, width);
    if !group.is_on_board || size > 4 && size * input.len > MOST_READ {
        let pieces = setting.pieces(Group::of_ranks(setting.layout), input.len, width, 1);
        return builder.pipeline(pieces.count, MESSAGE_LAG, |builder, piece| {
            let output = (is_inclusive || rank > 0).then(|| pieces.of(output, piece));
            by_doubling(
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
            builder.combine(terms, Grouping::Binomial, pieces.of(output, piece));
        }
    });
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
