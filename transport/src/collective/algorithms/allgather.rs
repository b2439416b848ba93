//! Allgathers, of blocks of any lengths. Each block enters each host once.

use super::broadcast;
use super::gather::{Route, reorder};
use super::group::Group;
use super::setting::Setting;
use super::tree::{self, Radix};
use crate::collective::builder::Builder;
use crate::collective::schedule::Span;

/// From this length of a node's block on, a node has many partners at once.
const LONG_BLOCK: usize = 16 << 10;

/// `bound` tells where a rank's block begins in the output. `own` may be that block.
pub fn allgather(
    builder: &mut Builder,
    setting: Setting,
    bound: &dyn Fn(usize) -> usize,
    own: Span,
    output: Span,
) {
    let layout = setting.layout;
    let block = |rank: usize| output.at(bound(rank)..bound(rank + 1));
    if !layout.has_two_levels() {
        let group = setting.all(false, 0);
        if !group.is_on_board {
            return by_messages(builder, setting, group, bound, own, output);
        }
        let longest = (0..layout.size)
            .map(|rank| block(rank).len)
            .max()
            .unwrap_or(0);
        let (levels, pieces) = (
            tree::butterfly(group, Radix::FLAT, None),
            setting.pieces(group, longest, 1, 1),
        );
        return builder.pipeline(pieces.count, setting.lag(group), |builder, piece| {
            let part = |rank| pieces.of(block(rank), piece);
            let gives = |rank| Some(part(rank).len).filter(|&len| len > 0);
            levels[0].share(
                builder,
                pieces.of(own, piece),
                gives,
                |_, _| true,
                |rank| Some(part(rank)),
            );
        });
    }
    let ends = (0..layout.size).scan(0, |end, place| {
        *end += block(layout.rank_at(place)).len;
        Some(*end)
    });
    let bounds = Vec::from_iter([0].into_iter().chain(ends));
    let placed = if layout.is_in_rank_order() {
        output
    } else {
        builder.scratch(output.len)
    };
    let places = layout.places_of(layout.host);
    let ours = placed.at(bounds[places.start]..bounds[places.end]);
    let longest = places
        .clone()
        .map(|place| bounds[place + 1] - bounds[place])
        .max();
    let route = Route {
        levels: tree::rooted(setting.host(false, longest.unwrap_or(0)), Radix::FLAT, 0),
        bound: |seat| bounds[places.start + seat] - bounds[places.start],
    };
    route.gather(builder, own, (layout.seat == 0).then_some(ours));
    let net = Group::of_hosts(layout, 0, None);
    by_messages(
        builder,
        setting,
        net,
        &|host| bounds[layout.bound(host)],
        ours,
        placed,
    );
    broadcast::within_host(builder, setting, 0, placed, placed);
    reorder(builder, layout, |builder, rank, place| {
        builder.copy(placed.at(bounds[place]..bounds[place + 1]), block(rank))
    });
}

/// Recursive multiplying: at each level the owners trade all that they have so far.
fn by_messages(
    builder: &mut Builder,
    setting: Setting,
    group: Group,
    bound: &dyn Fn(usize) -> usize,
    own: Span,
    output: Span,
) {
    let radix = match output.len >= group.size * LONG_BLOCK {
        true => Radix { flat: 16, most: 4 },
        false => setting.radix(group),
    };
    let levels = tree::butterfly(group, radix, None);
    for (index, level) in levels.iter().enumerate() {
        let held = |member: usize| {
            let covers = &level.members[member].covers;
            output.at(bound(covers.start)..bound(covers.end))
        };
        let own = level.me.filter(|_| index > 0).map_or(own, held);
        let gives = |from| Some(held(from).len).filter(|&len| len > 0);
        level.share(
            builder,
            own,
            gives,
            |_, to| level.owners.contains(&to),
            |from| Some(held(from)),
        );
    }
    if let Some(level) = levels.first().filter(|level| level.has_guests) {
        let reads = |from, to| to == from + level.owners.len();
        level.share(
            builder,
            output,
            |_| Some(output.len),
            reads,
            |_| Some(output),
        );
    }
}
