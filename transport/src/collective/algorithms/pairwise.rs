//! Collectives in which each block is a message from its owner to its receiver. An empty block has none.

use crate::collective::builder::Builder;
use crate::collective::call::Piece;
use crate::collective::layout::Layout;
use crate::collective::schedule::{Area, Span};

/// The sends that a rank has under way in an exchange between all.
const WINDOW: usize = 32;
/// So many ranks start all messages of such an exchange at once.
pub const MOST_EXCHANGING: usize = WINDOW;
/// The blocks beyond the first that a rank sets aside for an exchange in place.
const SET_ASIDE: usize = 1;

/// A rank's block for itself. If the lengths differ it becomes a message, whose receive reports that.
fn keep(builder: &mut Builder, rank: usize, from: Span, into: Span) {
    if from.len == into.len {
        return builder.copy(from, into);
    }
    builder.receive(rank, into);
    builder.send(rank, from);
}

pub fn as_listed(builder: &mut Builder, rank: usize, sends: &[Piece], receives: &[Piece]) {
    let travels = |piece: &&Piece| piece.peer != rank && !piece.bytes.is_empty();
    (receives.iter().filter(travels))
        .for_each(|piece| builder.receive(piece.peer, Area::Output.at(piece.bytes.clone())));
    (sends.iter().filter(travels))
        .for_each(|piece| builder.send(piece.peer, Area::Input.at(piece.bytes.clone())));
    let [sends, receives] =
        [sends, receives].map(|all| all.iter().filter(|piece| piece.peer == rank));
    for (from, into) in sends.zip(receives) {
        keep(
            builder,
            rank,
            Area::Input.at(from.bytes.clone()),
            Area::Output.at(into.bytes.clone()),
        );
    }
}

/// Each rank begins with its neighbours, so that they do not all turn to one at a time.
pub fn among_all(
    builder: &mut Builder,
    layout: &Layout,
    input: &dyn Fn(usize) -> Span,
    output: &dyn Fn(usize) -> Span,
) {
    let Layout { rank, size, .. } = *layout;
    for first in (0..size).step_by(WINDOW) {
        let distances = first.max(1)..size.min(first + WINDOW);
        let sources = distances
            .clone()
            .map(|distance| (rank + size - distance) % size);
        sources
            .filter(|&from| output(from).len > 0)
            .for_each(|from| builder.receive(from, output(from)));
        let targets = distances.map(|distance| (rank + distance) % size);
        targets
            .filter(|&to| input(to).len > 0)
            .for_each(|to| builder.send(to, input(to)));
        if first == 0 {
            keep(builder, rank, input(rank), output(rank));
        }
        builder.end_round();
    }
}

/// Two ranks swap their blocks in the turn that is their sum.
pub fn in_place(builder: &mut Builder, layout: &Layout, blocks: &dyn Fn(usize) -> Span) {
    let Layout { rank, size, .. } = *layout;
    builder.pipeline(size, SET_ASIDE, |builder, turn| {
        let partner = (turn + size - rank) % size;
        if partner != rank && blocks(partner).len > 0 {
            let copy = builder.scratch(blocks(partner).len);
            builder.copy(blocks(partner), copy);
            builder.receive(partner, blocks(partner));
            builder.send(partner, copy);
        }
    });
}
