//! Barrier, reduce and allreduce. A barrier is an allreduce of no bytes.
//!
//! In a short one each owner of a level combines the whole terms. In a long one it combines one slice of
//! each, and the slices are gathered afterwards (Rabenseifner's algorithm, for any radix).

use super::broadcast::{radix_on_host, spread};
use super::group::Group;
use super::level::Level;
use super::setting::{MESSAGE_LAG, Pieces, Setting};
use super::tree::{self, Levels, Radix};
use crate::collective::builder::{Builder, Grouping::Folded};
use crate::collective::call::Shape;
use crate::collective::layout::Layout;
use crate::collective::schedule::Span;

/// The bytes that a member reads from the board in the time of one more wait, and of one more turn on a core.
const WAIT_ON_BOARD: usize = 8 << 10;
const TURN: usize = 48 << 10;
/// The bytes that it receives in the time of one more round of messages.
const ROUND: usize = 32 << 10;
/// From these lengths on, by messages and on the board, even a pair slices. It reads no less, but combines half.
const HALVED: [usize; 2] = [1 << 20, 64 << 10];
/// A tree leaves most members free for the next call, so slices for a root must save as much as so many rounds.
const ROUNDS_TO_ROOT: usize = 4;
/// From this length on, a term that arrives in the output spares the caches a buffer.
const LANDED: usize = 4 << 10;
/// The pieces of a long reduction go between hosts by so many of their members in turn.
const RAILS: usize = 4;
/// Where it has slices to pass, a node has so many partners at once.
const SLICED: Radix = Radix { flat: 8, most: 4 };

/// How one group reduces pieces of one length.
pub struct Plan<'a> {
    levels: Levels<'a>,
    /// At so many of the lowest levels the terms are sliced.
    sliced: usize,
    width: usize,
}

impl<'a> Plan<'a> {
    /// The bytes that slicing must save a member to pay for its further round.
    fn least_saved(setting: Setting, group: Group) -> usize {
        match group.is_on_board {
            true if setting.is_crowded => TURN,
            true => WAIT_ON_BOARD,
            false => ROUND,
        }
    }

    fn sliced_radix(setting: Setting, group: Group) -> Radix {
        match group.is_on_board {
            true => setting.host_radix(group),
            false => SLICED,
        }
    }

    pub fn to_all(setting: Setting, group: Group<'a>, len: usize, width: usize) -> Self {
        let radix = Self::sliced_radix(setting, group);
        // Unsliced, a member reads a whole term from each partner at every level. Sliced, it reads two in all.
        let pays = |partners: usize, len: usize| {
            let saved = partners.saturating_sub(1) * len;
            len >= 2 * width
                && (saved >= Self::least_saved(setting, group)
                    || len >= HALVED[usize::from(group.is_on_board)])
        };
        let partners = |nodes: usize| {
            if nodes <= radix.flat {
                nodes - 1
            } else {
                radix.flat - 1
            }
        };
        if !pays(partners(group.size), len) {
            let levels = match group.is_on_board {
                true => tree::with_flat_top(group, setting.radix(group)),
                false => tree::butterfly(group, setting.radix(group), None),
            };
            return Self {
                levels,
                sliced: 0,
                width,
            };
        }
        let levels = tree::butterfly(group, radix, None);
        let (mut nodes, mut len, mut sliced) = (group.size, len, 0);
        while sliced < levels.len() && pays(partners(nodes), len) {
            let owners = levels[sliced].owners.len();
            (nodes, len, sliced) = (nodes / owners, len / owners, sliced + 1);
        }
        Self {
            levels,
            sliced,
            width,
        }
    }

    pub fn to_root(
        setting: Setting,
        group: Group<'a>,
        root: usize,
        len: usize,
        width: usize,
    ) -> Self {
        let least = Self::least_saved(setting, group) * ROUNDS_TO_ROOT;
        let has_idle_cores = !setting.is_crowded || !group.is_on_board;
        match group.size > 3
            && has_idle_cores
            && len >= 2 * width
            && (group.size - 1) * len >= least
        {
            true => {
                let levels = tree::butterfly(group, Self::sliced_radix(setting, group), Some(root));
                Self {
                    sliced: levels.len(),
                    levels,
                    width,
                }
            }
            false => Self::up_tree(setting.radix(group), group, root),
        }
    }

    pub fn up_tree(radix: Radix, group: Group<'a>, root: usize) -> Self {
        let levels = tree::rooted(group, radix, root);
        Self {
            levels,
            sliced: 0,
            width: 1,
        }
    }

    /// Leaves the result in every node's output, which may be its input.
    pub fn allreduce(&self, builder: &mut Builder, input: Span, output: Span) {
        self.allreduce_from(0, builder, input, output);
    }

    fn allreduce_from(&self, index: usize, builder: &mut Builder, input: Span, output: Span) {
        let Some(level) = self.levels.get(index) else {
            return builder.copy(input, output);
        };
        if index < self.sliced {
            let (slices, own) = self.reduce_slices(builder, level, input, output);
            self.allreduce_from(index + 1, builder, own, own);
            return gather_slices(builder, level, slices, output, |_| true);
        }
        // Only a barrier has members wait for nothing.
        let len = Some(input.len).filter(|&len| len > 0 || self.sliced == 0);
        reduce_whole(builder, level, len, input, output);
        self.allreduce_from(index + 1, builder, output, output);
        if level.has_guests {
            let owners = &level.owners;
            let reads =
                |from, to| !owners.contains(&to) && from == owners.start + to % owners.len();
            level.share(builder, output, |_| len, reads, |_| Some(output));
        }
    }

    /// Leaves the result in the root's output, which may be its input. No other node has one.
    pub fn reduce(&self, builder: &mut Builder, input: Span, output: Option<Span>) {
        let has_work = self.sliced > 0 || self.levels.iter().any(Level::is_owner);
        match output.or_else(|| has_work.then(|| builder.scratch(input.len))) {
            Some(output) => self.reduce_from(0, builder, input, output),
            None => self.reduce_from(0, builder, input, input),
        }
    }

    fn reduce_from(&self, index: usize, builder: &mut Builder, input: Span, output: Span) {
        let Some(level) = self.levels.get(index) else {
            return builder.copy(input, output);
        };
        if index < self.sliced {
            let (slices, own) = self.reduce_slices(builder, level, input, output);
            self.reduce_from(index + 1, builder, own, own);
            return gather_slices(builder, level, slices, output, |to| {
                Some(to) == level.toward_root
            });
        }
        reduce_whole(builder, level, Some(input.len), input, output);
        self.reduce_from(index + 1, builder, output, output);
    }

    /// Gives each owner its slice of the result, and returns this node's.
    fn reduce_slices(
        &self,
        builder: &mut Builder,
        level: &Level,
        input: Span,
        output: Span,
    ) -> (Pieces, Span) {
        let slices = Pieces::exactly(level.owners.len(), input.len, self.width);
        let takes = |to| slices.bytes(to, input.len).len();
        let terms = level.deal(
            builder,
            |to| slices.of(input, to),
            |_| true,
            takes,
            |_| None,
        );
        let own = level.me.map_or(Span::EMPTY, |me| slices.of(output, me));
        builder.combine(&terms, Folded, own);
        (slices, own)
    }
}

fn reduce_whole(
    builder: &mut Builder,
    level: &Level,
    len: Option<usize>,
    input: Span,
    output: Span,
) {
    let has_room = !level.group.is_on_board && input.len >= LANDED && input != output;
    let landing = |from| (has_room && from == usize::from(level.me == Some(0))).then_some(output);
    let terms = level.share(
        builder,
        input,
        |_| len,
        |_, to| level.owners.contains(&to),
        landing,
    );
    if level.is_owner() {
        builder.combine(&terms, Folded, output);
    }
}

fn gather_slices(
    builder: &mut Builder,
    level: &Level,
    slices: Pieces,
    output: Span,
    wants: impl Fn(usize) -> bool,
) {
    let own = level.me.map_or(Span::EMPTY, |me| slices.of(output, me));
    let gives = |from| Some(slices.of(output, from).len).filter(|&len| len > 0);
    level.share(
        builder,
        own,
        gives,
        |_, to| wants(to),
        |from| Some(slices.of(output, from)),
    );
}

/// Whether a reduction may go host by host. That moves terms past each other unless each host's ranks are
/// consecutive.
pub fn goes_by_hosts(layout: &Layout, shape: Shape) -> bool {
    layout.has_two_levels() && (shape.commutes || layout.is_in_rank_order())
}

/// With a `root` only that has an output.
pub fn reduction(
    builder: &mut Builder,
    setting: Setting,
    shape: Shape,
    root: Option<usize>,
    input: Span,
    output: Span,
) {
    let (layout, len, width) = (setting.layout, input.len, shape.width);
    let has_output = root.is_none_or(|root| root == layout.rank);
    let output_of = |pieces: Pieces, piece| has_output.then(|| pieces.of(output, piece));
    if !goes_by_hosts(layout, shape) {
        let group = setting.all(shape.commutes, width);
        let pieces = setting.pieces(group, len, width, 1);
        let plan = match root {
            Some(root) => Plan::to_root(setting, group, group.node_on(root), pieces.len, width),
            None => Plan::to_all(setting, group, pieces.len, width),
        };
        return builder.pipeline(pieces.count, setting.lag(group), |builder, piece| {
            let input = pieces.of(input, piece);
            match root {
                Some(_) => plan.reduce(builder, input, output_of(pieces, piece)),
                None => plan.allreduce(builder, input, pieces.of(output, piece)),
            }
        });
    }
    let host = setting.host(shape.commutes, width);
    let (pieces, root) = (
        setting.pieces(host, len, width, 1),
        root.map(|root| layout.locate(root)),
    );
    builder.pipeline(pieces.count, MESSAGE_LAG, |builder, piece| {
        let net = Group::of_hosts(layout, piece % layout.fewest.min(RAILS), root);
        let (input, output) = (pieces.of(input, piece), output_of(pieces, piece));
        let Some((root, _)) = root else {
            let (head, output) = (
                host.node_on(net.seat(layout.host)),
                output.expect("all have one"),
            );
            let on_host = Plan::to_root(setting, host, head, pieces.len, width);
            on_host.reduce(builder, input, net.me.map(|_| output));
            Plan::to_all(setting, net, pieces.len, width).allreduce(builder, output, output);
            let levels = tree::rooted(host, radix_on_host(setting, host, pieces.len), head);
            return spread(builder, &levels, output, output);
        };
        let between = Plan::to_root(setting, net, root, pieces.len, width);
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

/// Reduces one piece inside each `host` to its node of the `net`, and then `between` those. All pieces of a
/// pipeline must give the same length and width.
pub fn by_hosts(
    builder: &mut Builder,
    setting: Setting,
    (host, net): (Group, Group),
    between: &Plan,
    (len, width): (usize, usize),
    input: Span,
    output: Option<Span>,
) {
    let head = host.node_on(net.seat(setting.layout.host));
    let sum = net
        .me
        .map(|_| output.unwrap_or_else(|| builder.scratch(input.len)));
    Plan::to_root(setting, host, head, len, width).reduce(builder, input, sum);
    let sum = sum.unwrap_or(Span::EMPTY);
    between.reduce(builder, sum, Some(sum));
}
