//! Gathers and scatters of equal blocks. Short ones travel together along a tree, and long ones each by itself.

use std::ops::Range;

use super::group::Group;
use super::level::Level;
use super::setting::Setting;
use super::tree::{self, Levels, Radix};
use crate::collective::builder::Builder;
use crate::collective::layout::Layout;
use crate::collective::schedule::Span;

/// Up to this length a block costs less to pass on than a message of its own costs the root.
const SHORT: usize = 2 << 10;
/// Up to this length a block costs less as a post. A longer message is copied in parts, or only once.
const POSTED: usize = 16 << 10;

/// A tree along which blocks travel, in the order of their nodes.
pub struct Route<'a, B> {
    pub levels: Levels<'a>,
    /// Where a node's block begins among all.
    pub bound: B,
}

impl<'a, B: Fn(usize) -> usize> Route<'a, B> {
    fn bytes(&self, nodes: &Range<usize>) -> Range<usize> {
        (self.bound)(nodes.start)..(self.bound)(nodes.end)
    }

    /// Where this node keeps the blocks that pass through it. The root has `all` for that.
    fn store<'s>(
        &'s self,
        builder: &mut Builder,
        all: Option<Span>,
    ) -> impl Fn(&Level, usize) -> Span + use<'s, 'a, B> {
        let top = self.levels.iter().rfind(|level| level.is_owner());
        let held = top.map_or(0..0, |level| self.bytes(&level.covers()));
        let store = all.unwrap_or_else(|| builder.scratch(held.len()));
        move |level, member| {
            let bytes = self.bytes(&level.members[member].covers);
            store.at(bytes.start - held.start..bytes.end - held.start)
        }
    }

    /// Only the root has `all`.
    pub fn gather(&self, builder: &mut Builder, own: Span, all: Option<Span>) {
        if let Some(all) = all.filter(|_| self.levels.is_empty()) {
            return builder.copy(own, all);
        }
        let store = self.store(builder, all);
        for (index, level) in self.levels.iter().enumerate() {
            let own = level
                .me
                .filter(|_| index > 0)
                .map_or(own, |me| store(level, me));
            let gives = |from: usize| {
                Some(self.bytes(&level.members[from].covers).len()).filter(|&len| len > 0)
            };
            level.share(
                builder,
                own,
                gives,
                |_, to| to == level.owners.start,
                |from| Some(store(level, from)),
            );
        }
    }

    /// Only the root has `all`, and it alone may want no block.
    pub fn scatter(&self, builder: &mut Builder, all: Option<Span>, own: Option<Span>) {
        if let Some((all, own)) = all.zip(own).filter(|_| self.levels.is_empty()) {
            return builder.copy(all, own);
        }
        let store = self.store(builder, all);
        for (index, level) in self.levels.iter().enumerate().rev() {
            let landing = if index > 0 {
                level.me.map(|me| store(level, me))
            } else {
                own
            };
            let takes = |to: usize| self.bytes(&level.members[to].covers).len();
            level.deal(
                builder,
                |to| store(level, to),
                |from| from == level.owners.start,
                takes,
                |_| landing,
            );
        }
    }
}

/// The route within this host to one of its seats, for blocks of `len` bytes of which a post holds `together`.
pub fn on_host(
    setting: Setting,
    seat: usize,
    len: usize,
    together: usize,
) -> Route<impl Fn(usize) -> usize> {
    let host = setting.host(false, len.saturating_mul(together));
    let radix = match host.is_on_board || len > SHORT {
        true => Radix::FLAT,
        false => setting.host_radix(host),
    };
    let (levels, bound) = (tree::rooted(host, radix, seat), move |seat| seat * len);
    Route { levels, bound }
}

/// Copies blocks between the order of ranks and that of places.
pub fn reorder(
    builder: &mut Builder,
    layout: &Layout,
    mut copy: impl FnMut(&mut Builder, usize, usize),
) {
    (0..layout.size).for_each(|place| copy(builder, layout.rank_at(place), place));
}

enum Way {
    Direct,
    OnHost,
    /// On the board, where a long message would need both ranks on a core at once.
    InPieces,
    ByHosts,
}

fn way(setting: Setting, len: usize, together: usize) -> Way {
    match setting.is_on_one_host() {
        true if len <= SHORT || len <= POSTED && len * together <= setting.cell() => Way::OnHost,
        true if setting.is_crowded && setting.cell() >= together * SHORT => Way::InPieces,
        false if len <= SHORT && setting.layout.size > 4 => Way::ByHosts,
        _ => Way::Direct,
    }
}

/// The route between the hosts, and the seat that stands for this one.
fn between_hosts(
    setting: Setting,
    root: usize,
    len: usize,
) -> (Route<impl Fn(usize) -> usize>, usize) {
    let (layout, root) = (setting.layout, setting.layout.locate(root));
    let net = Group::of_hosts(layout, 0, Some(root));
    let levels = tree::rooted(net, setting.radix(net), root.0);
    let bound = move |host| layout.bound(host) * len;
    (Route { levels, bound }, net.seat(layout.host))
}

/// Only the root has `all`.
pub fn gather(builder: &mut Builder, setting: Setting, root: usize, own: Span, all: Option<Span>) {
    let (layout, len) = (setting.layout, own.len);
    match (way(setting, len, 1), all) {
        (Way::OnHost, _) => on_host(setting, root, len, 1).gather(builder, own, all),
        (Way::InPieces, _) => {
            let (host, pieces) = (
                setting.host(false, 0),
                setting.pieces(setting.host(false, 0), len, 1, 1),
            );
            let levels = tree::rooted(host, Radix::FLAT, root);
            builder.pipeline(pieces.count, setting.lag(host), |builder, piece| {
                let (level, own) = (&levels[0], pieces.of(own, piece));
                let landing =
                    |from: usize| Some(pieces.of(all?.block(level.members[from].node, len), piece));
                level.share(
                    builder,
                    own,
                    |_| Some(own.len),
                    |_, to| to == level.owners.start,
                    landing,
                );
            });
        }
        (Way::Direct, None) => builder.send(root, own),
        (Way::Direct, Some(all)) => {
            let others = (0..layout.size).filter(|&rank| rank != root);
            others.for_each(|rank| builder.receive(rank, all.block(rank, len)));
            builder.copy(own, all.block(root, len));
        }
        (Way::ByHosts, _) => {
            let (net, head) = between_hosts(setting, root, len);
            let host = (head == layout.seat).then(|| builder.scratch(layout.seats() * len));
            on_host(setting, head, len, 1).gather(builder, own, host);
            let placed = all.map(|all| {
                if layout.is_in_rank_order() {
                    all
                } else {
                    builder.scratch(all.len)
                }
            });
            net.gather(builder, host.unwrap_or(Span::EMPTY), placed);
            if let Some((placed, all)) = placed.zip(all) {
                reorder(builder, layout, |builder, rank, place| {
                    builder.copy(placed.block(place, len), all.block(rank, len))
                });
            }
        }
    }
}

/// Only the root has `all`, and it alone may want no block.
pub fn scatter(
    builder: &mut Builder,
    setting: Setting,
    root: usize,
    len: usize,
    all: Option<Span>,
    own: Option<Span>,
) {
    let layout = setting.layout;
    match (way(setting, len, layout.size), all) {
        (Way::OnHost, _) => on_host(setting, root, len, layout.size).scatter(builder, all, own),
        (Way::InPieces, _) => {
            let host = setting.host(false, 0);
            let (levels, pieces) = (
                tree::rooted(host, Radix::FLAT, root),
                setting.pieces(host, len, 1, layout.size - 1),
            );
            builder.pipeline(pieces.count, setting.lag(host), |builder, piece| {
                let level = &levels[0];
                let part = |to: usize| {
                    all.map_or(Span::EMPTY, |all| {
                        pieces.of(all.block(level.members[to].node, len), piece)
                    })
                };
                let (takes, landing) = (
                    pieces.bytes(piece, len).len(),
                    own.map(|own| pieces.of(own, piece)),
                );
                level.deal(
                    builder,
                    part,
                    |from| from == level.owners.start,
                    |_| takes,
                    |_| landing,
                );
            });
        }
        (Way::Direct, None) => own.into_iter().for_each(|own| builder.receive(root, own)),
        (Way::Direct, Some(all)) => {
            let others = (1..layout.size).map(|distance| (root + distance) % layout.size);
            others.for_each(|rank| builder.send(rank, all.block(rank, len)));
            own.inspect(|&own| builder.copy(all.block(root, len), own));
        }
        (Way::ByHosts, _) => {
            let (net, head) = between_hosts(setting, root, len);
            let placed = all.map(|all| {
                if layout.is_in_rank_order() {
                    all
                } else {
                    builder.scratch(all.len)
                }
            });
            if let Some((placed, all)) = placed.zip(all) {
                reorder(builder, layout, |builder, rank, place| {
                    builder.copy(all.block(rank, len), placed.block(place, len))
                });
            }
            let host = (head == layout.seat).then(|| builder.scratch(layout.seats() * len));
            net.scatter(builder, placed, host);
            on_host(setting, head, len, layout.seats()).scatter(builder, host, own);
        }
    }
}
