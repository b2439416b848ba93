//! What a member does when its call has waited long: it looks for a lost member and for one that disagrees, and
//! finds out who has not arrived.
//!
//! On a board it can see the others' calls. Beyond that it knows only whom it waits for, and they may be waiting
//! too. So after a while it sends a notice to those that wait for it, and to those that it waits for. One that
//! waits for another host also tells its own.

use std::cmp::Ordering::{Greater, Less};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::board::{Board, Mapping};
use super::call::Signature;
use super::common::Absence;
use super::executor::Blocker;
use super::failure::{Cause, Failure};
use super::notice::{self, Inbox, News};
use super::party::Party;
use super::schedule::Step;
use super::tag::{Kind, ROOTS, Tag};
use super::transfers::Transfers;
use crate::proto::snapshot::Pending;

/// The ranks that a notice lists, and that get it.
const MOST_LISTED: usize = 64;
/// The ranks that a report names.
const MOST_NAMED: usize = 8;

/// A call that waits.
pub struct Scene<'a> {
    pub party: &'a Party,
    /// `None` for a call that the members do not count.
    pub number: Option<u64>,
    pub signature: Signature,
    pub blocker: &'a Blocker,
    pub board: Option<&'a Board<Mapping>>,
    pub transfers: &'a Transfers,
    pub steps_left: &'a [Step],
    pub waited: Duration,
}

#[derive(Default)]
pub struct Inquiry {
    inbox: Inbox,
    has_heard_of_failure: bool,
    /// By rank, the latest notice of a wait: the call's number and signature, and who is absent.
    heard: BTreeMap<usize, (u64, Signature, Vec<u32>)>,
    /// What this member's latest one said.
    told: (u64, Vec<u32>),
    /// The number of the last call that a member was seen to leave without its post.
    deserted: Option<u64>,
}

impl Inquiry {
    /// Reads the notices that have arrived, and returns the failure that one tells of.
    pub fn listen(&mut self, party: &Party) -> Result<(), Failure> {
        while let Some(notice) = self.inbox.next(party) {
            match notice.news {
                News::Failed(failure) => {
                    self.has_heard_of_failure = true;
                    return Err(failure);
                }
                News::Waiting {
                    number,
                    signature,
                    absent,
                } => {
                    self.heard.insert(notice.from, (number, signature, absent));
                }
            }
        }
        Ok(())
    }

    pub fn has_heard_of_failure(&self) -> bool {
        self.has_heard_of_failure
    }

    pub fn examine(&mut self, scene: &Scene) -> Result<Absence, Failure> {
        self.listen(scene.party)?;
        self.heard
            .retain(|_, (number, ..)| scene.number.is_none_or(|own| *number >= own));
        let witness = scene.party.witness(scene.signature);
        let mut heard = self
            .heard
            .iter()
            .filter(|(_, (number, ..))| Some(*number) == scene.number);
        heard.try_for_each(|(&rank, &(_, theirs, _))| {
            witness.compare(rank, theirs).map_or(Ok(()), Err)
        })?;
        scene.examine_board(&mut self.deserted)?;
        scene.examine_messages()?;
        let mut absent = self.absent(scene);
        if let Some(number) = scene
            .number
            .filter(|_| scene.waited >= scene.party.common.patience)
        {
            let told = (
                number,
                Vec::from_iter(absent.iter().take(MOST_LISTED).map(|&rank| rank as u32)),
            );
            if self.told != told {
                let (signature, absent) = (scene.signature, told.1.clone());
                notice::tell(
                    scene.party,
                    scene.concerned(),
                    News::Waiting {
                        number,
                        signature,
                        absent,
                    },
                );
                self.told = told;
            }
        }
        // It is not passed on, since two neighbours would keep each other's old findings alive.
        let neighbors = self.heard.keys().filter(|&&rank| scene.can_see(rank));
        absent.extend(
            neighbors
                .filter_map(|&rank| self.heard_from(scene, rank))
                .flatten(),
        );
        Ok(scene.absence(&absent))
    }

    /// The others who are absent from the call, as that rank has told.
    fn heard_from(&self, scene: &Scene, rank: usize) -> Option<impl Iterator<Item = usize>> {
        let (heard, layout) = (self.heard.get(&rank), &scene.party.layout);
        let (.., theirs) = heard.filter(|(number, ..)| Some(*number) == scene.number)?;
        let ranks = theirs.iter().map(|&rank| rank as usize);
        Some(ranks.filter(|&rank| rank != layout.rank && rank < layout.size))
    }

    /// The ranks that have not entered the call, as far as this member can tell.
    fn absent(&self, scene: &Scene) -> BTreeSet<usize> {
        let (layout, mut absent) = (&scene.party.layout, BTreeSet::new());
        if let Some((board, number)) = scene.board.zip(scene.number) {
            let seats = (0..layout.seats()).filter(|&seat| board.progress_of(seat, number) == Less);
            absent.extend(seats.map(|seat| layout.rank_on_seat(seat)));
        }
        for rank in scene.awaited_unseen() {
            match self.heard_from(scene, rank) {
                Some(theirs) => absent.extend(theirs),
                None => _ = absent.insert(rank),
            }
        }
        absent.remove(&layout.rank);
        absent
    }
}

impl Blocker {
    /// The members that a step waits for.
    pub(super) fn ranks(&self, party: &Party, transfers: &Transfers) -> Vec<usize> {
        match self {
            Self::Transfers(indices) => transfers.peers(indices.clone()).collect(),
            Self::Post { seat, .. } | Self::Room { seat } => vec![party.layout.rank_on_seat(*seat)],
            Self::Program | Self::Turn => Vec::new(),
        }
    }
}

impl Scene<'_> {
    fn awaited(&self) -> Vec<usize> {
        self.blocker.ranks(self.party, self.transfers)
    }

    /// Whether the board shows that rank's part in this call.
    fn can_see(&self, rank: usize) -> bool {
        let layout = &self.party.layout;
        self.board.is_some() && self.number.is_some() && layout.locate(rank).0 == layout.host
    }

    fn awaited_unseen(&self) -> impl Iterator<Item = usize> {
        (self.awaited().into_iter()).filter(|&rank| !self.can_see(rank))
    }

    /// Who gets this member's notice.
    fn concerned(&self) -> impl Iterator<Item = usize> {
        let sends = (self.steps_left.iter()).filter(|step| matches!(step, Step::Send { .. }));
        let waiting = (sends.filter_map(Step::peer)).filter(|&rank| !self.can_see(rank));
        let unseen = BTreeSet::from_iter(self.awaited_unseen().chain(waiting));
        let layout = &self.party.layout;
        let tells_host = self.can_see(layout.rank) && self.awaited_unseen().next().is_some();
        let seats = 0..layout.seats() * usize::from(tells_host);
        (unseen.into_iter().take(MOST_LISTED)).chain(seats.map(|seat| layout.rank_on_seat(seat)))
    }

    fn examine_board(&self, deserted: &mut Option<u64>) -> Result<(), Failure> {
        let Some((board, number)) = self.board.zip(self.number) else {
            return Ok(());
        };
        let (party, witness) = (self.party, self.party.witness(self.signature));
        let compare = |seat, theirs: Option<Signature>| {
            let failure =
                theirs.and_then(|theirs| witness.compare(party.layout.rank_on_seat(seat), theirs));
            failure.map_or(Ok(()), Err)
        };
        let seats = || 0..party.layout.seats();
        board.describe(number);
        seats().try_for_each(|seat| compare(seat, board.description_of(seat, number)))?;
        let (Blocker::Post { seat, .. } | Blocker::Room { seat }) = *self.blocker else {
            return Ok(());
        };
        // What the member has done before it left the call, or was lost, is looked for afterwards.
        let rank = party.layout.rank_on_seat(seat);
        let endpoint = party
            .members
            .endpoint(rank)
            .map_err(|error| witness.loss(error))?;
        party.common.worker.watch(endpoint);
        let (loss, has_left) = (
            party.common.worker.loss_of(endpoint),
            board.progress_of(seat, number) == Greater,
        );
        match *self.blocker {
            Blocker::Post { slot, .. } if board.has_posted(seat, slot) => return Ok(()),
            Blocker::Room { .. } if board.has_released_more(seat) => return Ok(()),
            Blocker::Post { slot, .. } => {
                seats().try_for_each(|seat| {
                    compare(
                        seat,
                        board.post_of(seat, slot).and_then(|post| post.signature),
                    )
                })?;
                // A member that fails sends the cause before it leaves, and the polls until the next look take that in.
                if has_left && deserted.replace(number) == Some(number) {
                    return Err(witness.disagreement(
                        Cause::Routine,
                        rank,
                        "has finished a collective that gives it nothing",
                    ));
                }
            }
            _ => {}
        }
        loss.map_or(Ok(()), |error| Err(witness.loss(error)))
    }

    /// A member's messages come in order. So while a receive from it has no match, one that has arrived
    /// unmatched is of a call that this member does not make.
    fn examine_messages(&self) -> Result<(), Failure> {
        if !self.transfers.are_under_way() {
            return Ok(());
        }
        let (party, witness) = (self.party, self.party.witness(self.signature));
        let mut snapshot = party.common.worker.snapshot();
        snapshot.unreceived.retain(|it| {
            let tag = Tag::decode(it.message.envelope.tag).filter(|tag| tag.routine().is_some());
            it.message.envelope.context == party.context
                && tag.is_some_and(|tag| tag.is_of(party.kind))
        });
        for (pending, token) in snapshot.pending {
            let Pending::Posted { pattern, .. } = pending else {
                continue;
            };
            let mut arrived = snapshot.unreceived.iter().map(|it| it.message);
            if let Some(message) =
                arrived.find(|message| Some(message.envelope.source) == pattern.source())
                && let Some((rank, room)) =
                    token.and_then(|token| self.transfers.receive_with(token))
                && let Some((theirs, own)) =
                    Tag::decode(message.envelope.tag).zip(pattern.tag().and_then(Tag::decode))
                && let Some(routine) = theirs.routine()
            {
                let has_details = !matches!(party.kind, Kind::Persistent(_));
                let is_root_alike = !has_details || theirs.root() == self.signature.root % ROOTS;
                return Err(match routine == self.signature.routine && is_root_alike {
                    false => witness.wrong_call(
                        rank,
                        routine,
                        theirs.root() * u32::from(has_details),
                        message.len,
                    ),
                    true if message.len != room && theirs.has_number_of(own) => {
                        witness.wrong_length(rank, message.len, room)
                    }
                    true if theirs.has_number_of(own) => {
                        witness.disagreement(Cause::Length, rank, "calls it with another length")
                    }
                    true => witness.disagreement(
                        Cause::Length,
                        rank,
                        "has sent a message of an earlier or later such call",
                    ),
                });
            }
        }
        Ok(())
    }

    fn absence(&self, absent: &BTreeSet<usize>) -> Absence {
        let members = &self.party.members;
        let (ranks, remark) = match absent.len() {
            0 => (self.awaited(), "has entered it, but is held up"),
            1 => (Vec::from_iter(absent.iter().copied()), "has not arrived"),
            _ => (Vec::from_iter(absent.iter().copied()), "have not arrived"),
        };
        let named = &ranks[..ranks.len().min(MOST_NAMED)];
        let mut list =
            Vec::from_iter(named.iter().map(|&rank| members.name_of_rank(rank))).join(", ");
        if ranks.len() > named.len() {
            list += &format!(" and {} more", ranks.len() - named.len());
        }
        let call = self.party.witness(self.signature).call(self.signature);
        Absence {
            context: self.party.context,
            text: format!("{call} on {}: {list} {remark}", members.name()),
            peers: named
                .iter()
                .map(|&rank| members.worker_name(rank))
                .collect(),
        }
    }
}
