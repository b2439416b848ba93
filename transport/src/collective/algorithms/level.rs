//! One level of a tree: a few nodes that pass bytes to each other in one round, by posts or by messages.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};

use super::group::Group;
use crate::collective::builder::Builder;
use crate::collective::schedule::{Area, Span};

/// What each member of a level has passed to this one, its own part included.
pub type Terms = SmallVec<[Span; 8]>;

pub struct Member {
    pub node: usize,
    /// The nodes that it stands for.
    pub covers: Range<usize>,
}

/// Its members go by their index in it.
pub struct Level<'a> {
    pub group: Group<'a>,
    /// Empty if this node is none of them.
    pub members: SmallVec<[Member; 4]>,
    pub me: Option<usize>,
    /// Those that go on to the next level. Their number is the same in all of the tree's groups at this level.
    pub owners: Range<usize>,
    /// The member that stands for the root, if one does.
    pub toward_root: Option<usize>,
    /// Whether any of the tree's groups at this level has members that are no owners.
    pub has_guests: bool,
}

impl Level<'_> {
    pub fn is_owner(&self) -> bool {
        self.me.is_some_and(|me| self.owners.contains(&me))
    }

    /// The nodes that all its members stand for.
    pub fn covers(&self) -> Range<usize> {
        let ends = self.members.first().zip(self.members.last());
        ends.map_or(0..0, |(first, last)| first.covers.start..last.covers.end)
    }

    /// Each member that `gives` some bytes gives the same ones to all that `read` them. This one's are
    /// `own`. Those for which there is a `landing` end there.
    pub fn share(
        &self,
        builder: &mut Builder,
        own: Span,
        gives: impl Fn(usize) -> Option<usize>,
        reads: impl Fn(usize, usize) -> bool,
        landing: impl Fn(usize) -> Option<Span>,
    ) -> Terms {
        let len = |from, to| gives(from).filter(|_| reads(from, to));
        let me = self.me.unwrap_or(0);
        let post = || (self.others().any(|to| len(me, to).is_some())).then(|| smallvec![own]);
        self.pass(
            builder,
            len,
            |_| own,
            post,
            |from| (0, gives(from).unwrap_or(0)),
            landing,
        )
    }

    /// Each member that `deals` gives every member a part of its own, which `takes` tells the length of.
    /// This one's are its `parts`.
    pub fn deal(
        &self,
        builder: &mut Builder,
        parts: impl Fn(usize) -> Span,
        deals: impl Fn(usize) -> bool,
        takes: impl Fn(usize) -> usize,
        landing: impl Fn(usize) -> Option<Span>,
    ) -> Terms {
        let len = |from, to| Some(takes(to)).filter(|&len| len > 0 && deals(from));
        let (me, count) = (self.me.unwrap_or(0), self.members.len());
        let post = || {
            let readers = (0..count).filter(|&to| to != me && len(me, to).is_some());
            Some(Terms::from_iter(readers.map(&parts))).filter(|parts| !parts.is_empty())
        };
        // A post lacks its writer's own part.
        let [before, all] = [me.min(count), count].map(|end| (0..end).map(&takes).sum::<usize>());
        let place = |from| {
            (
                before - if from < me { takes(from) } else { 0 },
                all - takes(from),
            )
        };
        self.pass(builder, len, &parts, post, place, landing)
    }

    /// Each begins with another member, so that they do not all turn to one at a time.
    fn others(&self) -> impl DoubleEndedIterator<Item = usize> {
        let (me, count) = (self.me.unwrap_or(0), self.members.len());
        (1..count).map(move |distance| (me + distance) % count)
    }

    /// `len` tells what one member passes to another, and `part` which bytes this one does. On the board it
    /// makes one `post`, and `place` tells where its part lies in another's, and how long that is.
    fn pass(
        &self,
        builder: &mut Builder,
        len: impl Fn(usize, usize) -> Option<usize>,
        part: impl Fn(usize) -> Span,
        post: impl FnOnce() -> Option<Terms>,
        place: impl Fn(usize) -> (usize, usize),
        landing: impl Fn(usize) -> Option<Span>,
    ) -> Terms {
        let slot = self.group.is_on_board.then(|| builder.slot());
        let Some(me) = self.me else {
            builder.end_round();
            return Terms::new();
        };
        let rank = |member: usize| self.group.rank(self.members[member].node);
        if let Some(slot) = slot {
            post().inspect(|parts| builder.post(slot, parts));
        } else {
            let readers = self.others().filter(|&to| len(me, to).is_some());
            readers.for_each(|to| builder.send(rank(to), part(to)));
        }
        let mut terms: Terms = smallvec![Span::EMPTY; self.members.len()];
        let givers = || (self.others().rev()).filter_map(|from| Some((from, len(from, me)?)));
        for (from, len) in givers() {
            terms[from] = if let Some(slot) = slot {
                let (seat, (start, whole)) =
                    (self.group.seat(self.members[from].node), place(from));
                let (seat, whole) = (seat as u32, whole as u32);
                Area::Posted {
                    seat,
                    slot,
                    len: whole,
                }
                .at(start..start + len)
            } else {
                let into = landing(from).unwrap_or_else(|| builder.scratch(len));
                builder.receive(rank(from), into);
                into
            };
        }
        if len(me, me).is_some() {
            terms[me] = part(me);
            landing(me).inspect(|&into| builder.copy(terms[me], into));
        }
        builder.end_round();
        for (from, _) in givers() {
            landing(from).inspect(|&into| builder.copy(terms[from], into));
        }
        terms
    }
}
