//! Reductions of which each rank gets one block.

use super::group::Group;
use super::reduce::{Plan, by_hosts, goes_by_hosts, reduction};
use super::setting::{MESSAGE_LAG, Pieces, Setting};
use super::tree::{self, Radix};
use crate::collective::builder::{Builder, Grouping::Folded};
use crate::collective::call::Shape;
use crate::collective::layout::Layout;
use crate::collective::schedule::Span;

/// Blocks that are shorter on average are not worth a message from every rank, or a tree of their own.
const LONG_BLOCK: usize = 4 << 10;
/// What a member holds of the others' terms for one piece.
const MOST_HELD: usize = 2 << 20;

/// `bound` tells where a rank's block begins in the input.
pub fn reduce_scatter(
    builder: &mut Builder,
    setting: Setting,
    shape: Shape,
    bound: &dyn Fn(usize) -> usize,
    input: Span,
    output: Span,
) {
    let (layout, width) = (setting.layout, shape.width);
    let block = |rank: usize| input.at(bound(rank)..bound(rank + 1));
    let longest = (0..layout.size)
        .map(|rank| block(rank).len)
        .max()
        .unwrap_or(0);
    let group = setting.all(
        shape.commutes,
        width.min(longest).saturating_mul(layout.size),
    );
    let is_direct =
        !goes_by_hosts(layout, shape) && (group.is_on_board || layout.size <= Layout::FLAT);
    if !is_direct && input.len < layout.size * LONG_BLOCK {
        let all = builder.scratch(input.len);
        reduction(builder, setting, shape, None, input, all);
        return builder.copy(all.at(bound(layout.rank)..bound(layout.rank + 1)), output);
    }
    // In place, the output lies on terms that others have yet to get.
    let result = if shape.is_in_place {
        builder.scratch(output.len)
    } else {
        output
    };
    if goes_by_hosts(layout, shape) {
        up_trees(builder, setting, shape, (&block, longest), result);
    } else {
        let pieces = match group.is_on_board {
            true => setting.pieces(group, longest, width.min(longest), layout.size),
            false => Pieces::new(longest, MOST_HELD / layout.size, width),
        };
        let levels = tree::butterfly(group, Radix::FLAT, None);
        builder.pipeline(pieces.count, setting.lag(group), |builder, piece| {
            let part = |node| pieces.of(block(group.rank(node)), piece);
            let terms = levels[0].deal(builder, part, |_| true, |node| part(node).len, |_| None);
            builder.combine(&terms, Folded, pieces.of(result, piece));
        });
    }
    builder.copy(result, output);
}

/// Each piece of each block is reduced to its rank. Their hosts take turns, so that all links are busy.
fn up_trees(
    builder: &mut Builder,
    setting: Setting,
    shape: Shape,
    (block, longest): (&dyn Fn(usize) -> Span, usize),
    output: Span,
) {
    let (layout, width) = (setting.layout, shape.width);
    let host = setting.host(shape.commutes, width);
    let pieces = setting.pieces(host, longest, width, 1);
    let seats =
        || (0..layout.most).flat_map(|seat| (0..layout.hosts()).map(move |host| (host, seat)));
    let roots = (0..pieces.count).flat_map(|piece| seats().map(move |root| (piece, root)));
    let turns = Vec::from_iter(roots.filter_map(|(piece, (host, seat))| {
        let rank = layout.rank_at(layout.places_of(host).nth(seat)?);
        Some((piece, (host, seat), pieces.of(block(rank), piece)))
            .filter(|(.., input)| input.len > 0)
    }));
    builder.pipeline(turns.len(), MESSAGE_LAG, |builder, turn| {
        let (piece, root, input) = turns[turn];
        let net = Group::of_hosts(layout, root.1 % layout.fewest, Some(root));
        let between = Plan::up_tree(setting.radix(net), net, root.0);
        let output = (root == (layout.host, layout.seat)).then(|| pieces.of(output, piece));
        by_hosts(
            builder,
            setting,
            (host, net),
            &between,
            (pieces.len, width),
            input,
            output,
        );
    });
}
