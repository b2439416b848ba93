//! Broadcasts: down a tree, and for long ones between hosts down two trees at once.

use super::group::Group;
use super::level::Level;
use super::setting::{MESSAGE_LAG, Pieces, Setting};
use super::tree::{self, Radix};
use crate::collective::builder::Builder;
use crate::collective::schedule::Span;

/// From this length on, sending the bytes once for each child costs more than a deeper tree.
const LONG: usize = 16 << 10;
/// The longest that leaves with no wait for its receive.
const PIECE: usize = 64 << 10;

/// Passes the bytes from the root of the levels to the outputs of all their other nodes. `own` has them at
/// the root, and is the output elsewhere.
pub fn spread(builder: &mut Builder, levels: &[Level], own: Span, output: Span) {
    for level in levels.iter().rev() {
        let head = level.owners.start;
        let gives = |from| (from == head).then_some(output.len);
        level.share(builder, own, gives, |from, to| from != to, |_| Some(output));
    }
}

/// Two binary trees hang from the root, of which each has the other's inner nodes for leaves. Pieces take
/// them in turn, so no node sends more bytes than it receives.
fn down_one_of_two_trees(
    builder: &mut Builder,
    group: Group,
    root: usize,
    piece: usize,
    own: Span,
    output: Span,
) {
    let others = group.size - 1;
    // The trees are heaps, counted from 1. This maps a distance from the root to a position, and back.
    let mirror = |at: usize| {
        if at == 0 || piece.is_multiple_of(2) {
            at
        } else {
            others + 1 - at
        }
    };
    let rank = |position: usize| group.rank((root + mirror(position)) % group.size);
    let depth = |position: usize| usize::BITS - position.leading_zeros();
    let position = group
        .me
        .map(|me| mirror((me + group.size - root) % group.size));
    for round in 0..depth(others) {
        match position {
            Some(0) if round == 0 => builder.send(rank(1), own),
            Some(at) if depth(at) == round + 1 => builder.receive(rank(at / 2), output),
            Some(at) if depth(at) == round => {
                (2 * at..=others.min(2 * at + 1))
                    .for_each(|child| builder.send(rank(child), output));
            }
            _ => {}
        }
        builder.end_round();
    }
}

/// `own` is the root's input, which is copied to its output unless the two are the same.
pub fn broadcast(builder: &mut Builder, setting: Setting, root: usize, own: Span, output: Span) {
    let layout = setting.layout;
    let (root_host, root_seat) = layout.locate(root);
    let has_one_reader = layout.size == 2 && setting.prefers_message(output.len);
    if setting.is_on_one_host() && setting.capacity > 0 && !has_one_reader {
        within_host(builder, setting, root_seat, own, output);
    } else {
        let (host, len) = (setting.host(true, 0), output.len);
        let (net, net_root, head) = match layout.has_two_levels() {
            true => {
                let net = Group::of_hosts(layout, 0, Some((root_host, root_seat)));
                (net, root_host, Some(net.seat(layout.host)))
            }
            false => (Group::of_ranks(layout), root, None),
        };
        let is_direct = setting.is_on_one_host() && setting.is_crowded;
        let has_two_trees = len >= LONG && net.size > 2 && !is_direct;
        let most = match setting.capacity {
            0 => PIECE,
            _ => PIECE.min(setting.cell()),
        };
        let pieces = match head {
            _ if has_two_trees => Pieces::new(len, most.min(len / 2), 1),
            Some(_) => Pieces::new(len, most, 1),
            None => Pieces::new(len, len, 1),
        };
        let net_levels = tree::rooted(net, setting.radix(net), net_root);
        let levels = head
            .map(|head| tree::rooted(host, radix_on_host(setting, host, len), host.node_on(head)));
        builder.pipeline(pieces.count, MESSAGE_LAG, |builder, piece| {
            let output = pieces.of(output, piece);
            let own = if layout.rank == root {
                pieces.of(own, piece)
            } else {
                output
            };
            // The root's own host need not wait for its sends.
            let on_host = |builder: &mut Builder, is_first| {
                let levels = levels
                    .iter()
                    .filter(|_| is_first == (layout.host == root_host));
                levels.for_each(|levels| spread(builder, levels, own, output));
            };
            on_host(builder, true);
            match has_two_trees {
                true => down_one_of_two_trees(builder, net, net_root, piece, own, output),
                false => spread(builder, &net_levels, own, output),
            }
            on_host(builder, false);
        });
    }
    if layout.rank == root {
        builder.copy(own, output);
    }
}

/// A post that many read costs its writer no more, so a relay pays only for a few lines.
pub fn radix_on_host(setting: Setting, host: Group, len: usize) -> Radix {
    match host.is_on_board && len > 1024 {
        true => Radix::FLAT,
        false => setting.host_radix(host),
    }
}

/// From one seat of this host to the others.
pub fn within_host(builder: &mut Builder, setting: Setting, seat: usize, own: Span, output: Span) {
    let host = setting.host(true, 0);
    let levels = tree::rooted(
        host,
        radix_on_host(setting, host, output.len),
        host.node_on(seat),
    );
    let pieces = setting.pieces(host, output.len, 1, 1);
    builder.pipeline(pieces.count, setting.lag(host), |builder, piece| {
        let output = pieces.of(output, piece);
        let own = if setting.layout.seat == seat {
            pieces.of(own, piece)
        } else {
            output
        };
        spread(builder, &levels, own, output);
    });
}
