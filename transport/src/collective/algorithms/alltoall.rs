//! Exchanges of equal blocks between all ranks.

use super::gather::on_host;
use super::group::Group;
use super::pairwise;
use super::setting::Setting;
use super::tree::{self, Radix};
use crate::collective::builder::Builder;
use crate::collective::layout::Layout;
use crate::collective::schedule::Span;

/// Up to this length a block costs less to pass on several times than in a message of its own.
const FORWARDED: usize = 256;
/// Up to this length, the blocks for another host go in one message.
const BUNDLED: usize = 2 << 10;
/// The most blocks that the first rank of a host sorts for that.
const MOST_SORTED: usize = 16 << 10;
/// A shorter part of a post is not worth its wait, unless it is a whole block.
const LEAST_PART: usize = 4 << 10;

/// The input may be the output.
pub fn alltoall(builder: &mut Builder, setting: Setting, len: usize, input: Span, output: Span) {
    let (layout, size) = (setting.layout, setting.layout.size);
    let group = setting.all(false, (size - 1) * len.min(LEAST_PART));
    if group.is_on_board && !setting.prefers_message(len) {
        let (levels, pieces) = (
            tree::butterfly(group, Radix::FLAT, None),
            setting.pieces(group, len, 1, size - 1),
        );
        builder.pipeline(pieces.count, setting.lag(group), |builder, piece| {
            let part = |whole: Span, rank| pieces.of(whole.block(rank, len), piece);
            let landing = |from| Some(part(output, from));
            levels[0].deal(
                builder,
                |to| part(input, to),
                |_| true,
                |_| part(input, 0).len,
                landing,
            );
        });
    } else if layout.has_two_levels() && len <= BUNDLED && layout.most * size <= MOST_SORTED {
        by_hosts(builder, setting, len, input, output);
    } else if len <= FORWARDED && size > Layout::FLAT {
        by_bruck(builder, layout, len, input, output);
    } else {
        let input = |rank| input.block(rank, len);
        let output = |rank| output.block(rank, len);
        match input(0) == output(0) {
            true => pairwise::in_place(builder, layout, &output),
            false => pairwise::among_all(builder, layout, &input, &output),
        }
    }
}

/// The first rank of each host collects the host's blocks, and trades one message with each other host.
fn by_hosts(builder: &mut Builder, setting: Setting, len: usize, input: Span, output: Span) {
    let (layout, seats) = (setting.layout, setting.layout.seats());
    let rows = (layout.seat == 0).then(|| builder.scratch(seats * input.len));
    on_host(setting, 0, input.len, 1).gather(builder, input, rows);
    if let Some(rows) = rows {
        let [leaving, arriving] = [(); 2].map(|_| builder.scratch(rows.len));
        let bundle = |all: Span, host: usize| {
            all.at(layout.bound(host) * seats * len..layout.bound(host + 1) * seats * len)
        };
        let row =
            |seat: usize, place: usize| rows.block(seat * layout.size + layout.rank_at(place), len);
        // A bundle has the blocks by their sender, and then by their receiver.
        for (host, seat) in
            (0..layout.hosts()).flat_map(|host| (0..seats).map(move |seat| (host, seat)))
        {
            let places = layout.places_of(host);
            for (index, place) in (seat * places.len()..).zip(places) {
                builder.copy(row(seat, place), bundle(leaving, host).block(index, len));
            }
        }
        let net = Group::of_hosts(layout, 0, None);
        for host in (1..net.size).map(|distance| (layout.host + distance) % net.size) {
            builder.send(net.rank(host), bundle(leaving, host));
            builder.receive(net.rank(host), bundle(arriving, host));
        }
        builder.copy(bundle(leaving, layout.host), bundle(arriving, layout.host));
        builder.end_round();
        for (place, seat) in
            (0..layout.size).flat_map(|place| (0..seats).map(move |seat| (place, seat)))
        {
            builder.copy(arriving.block(place * seats + seat, len), row(seat, place));
        }
    }
    on_host(setting, 0, output.len, seats).scatter(builder, rows, Some(output));
}

/// Bruck's algorithm. A block that has `n` ranks to go makes a hop for each bit of `n`, and keeps slot `n`
/// on every rank that it passes.
fn by_bruck(builder: &mut Builder, layout: &Layout, len: usize, input: Span, output: Span) {
    let Layout { rank, size, .. } = *layout;
    let [slots, leaving, arriving] =
        [size, size / 2, size / 2].map(|blocks| builder.scratch(blocks * len));
    (0..size).for_each(|slot| {
        builder.copy(
            input.block((rank + slot) % size, len),
            slots.block(slot, len),
        )
    });
    for distance in (0..size.next_power_of_two().ilog2()).map(|bit| 1 << bit) {
        let hopping = || {
            (0..size)
                .filter(|slot| slot & distance != 0)
                .map(|slot| slots.block(slot, len))
                .enumerate()
        };
        hopping().for_each(|(index, slot)| builder.copy(slot, leaving.block(index, len)));
        let bytes = 0..hopping().count() * len;
        builder.send((rank + distance) % size, leaving.at(bytes.clone()));
        builder.receive((rank + size - distance) % size, arriving.at(bytes));
        builder.end_round();
        hopping().for_each(|(index, slot)| builder.copy(arriving.block(index, len), slot));
    }
    (0..size).for_each(|slot| {
        builder.copy(
            slots.block(slot, len),
            output.block((rank + size - slot) % size, len),
        )
    });
}
