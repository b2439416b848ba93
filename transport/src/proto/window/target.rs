//! Carrying out one origin's requests. An access that the window does not hold touches nothing.

use std::collections::VecDeque;
use std::sync::Arc;

use rucx_params::LinkKind;
use zerocopy::IntoBytes;

use super::frame::{
    Action, Command, Flags, MOST_FETCHING, MOST_UNGRANTED, PARKING_COST, PLAN_SLOTS, Refusal,
    Signal,
};
use super::replies::Replies;
use crate::datatype::{Destination, Plan};
use crate::memory::{Description, Exposure, Extent, LockMode, Seat, UpdateGuard};
use crate::proto::frame::{Handled, Payload};
use crate::types::statistics::{Direction, Protocol, Stats};

const MALFORMED: &str = "a malformed command";
/// A get beyond it is read as its bytes leave, and so is copied once.
const LONGEST_COPIED_GET: usize = 4096;

/// The lock that the target keeps for this origin.
#[derive(Default)]
pub(super) enum Lock {
    #[default]
    Free,
    Awaited(LockMode),
    Held(LockMode),
    /// The peer with that label holds it and is lost, so everything is refused until the unlock.
    Denied(Arc<str>),
}

/// A request as it has come: a batch, or one command.
pub(super) struct Request<Bytes> {
    pub link: LinkKind,
    pub flags: Flags,
    pub command: Option<Command>,
    pub payload: Bytes,
}

/// What the requests of one window's channels work on.
pub(super) struct Serving<'a> {
    pub exposure: &'a Exposure,
    pub seats_taken: &'a mut u64,
    pub stats: &'a mut Stats,
}

#[derive(Default)]
pub(super) struct Target {
    pub lock: Lock,
    /// The requests that wait for it, and what they count as.
    parked: VecDeque<Request<Box<[u8]>>>,
    parked_bytes: usize,
    /// The holder that the origin has last been told of.
    pub told_holder: Option<u64>,
    /// Present once the origin has asked for a description.
    pub seat: Option<Seat>,
    plans: Vec<Option<Arc<Plan>>>,
    /// The part of a plan that has come.
    defining: Vec<u8>,
    /// Whether the last piece was refused, as the rest of its access then is.
    is_refusing: bool,
    /// Whether the origin has heard of a refused write since the last acknowledgement.
    has_refused: bool,
    /// By signal, those that have come and have not been taken.
    pub signals: [u64; Signal::ALL.len()],
    pub replies: Replies,
}

fn plan_in(plans: &[Option<Arc<Plan>>], slot: u8) -> Handled<Option<&Arc<Plan>>> {
    let kept = |index| {
        plans
            .get(index)
            .and_then(Option::as_ref)
            .ok_or("an access by no plan")
    };
    usize::from(slot).checked_sub(1).map(kept).transpose()
}

impl Target {
    pub fn park(
        &mut self,
        Request {
            link,
            flags,
            command,
            payload,
        }: Request<Payload>,
    ) -> Handled {
        self.parked_bytes += payload.len() + PARKING_COST;
        if self.parked_bytes > 4 * MOST_UNGRANTED {
            return Err("too many accesses ahead of their lock");
        }
        self.parked.push_back(Request {
            link,
            flags,
            command,
            payload: payload.unplaced().into(),
        });
        Ok(())
    }

    /// The origin is lost, and waits for nothing any more.
    pub fn abandon(&mut self) {
        (self.parked, self.replies) = Default::default();
        if let Lock::Awaited(_) = self.lock {
            self.lock = Lock::Free;
        }
    }

    /// Carries out what has waited for the lock.
    pub fn resume(&mut self, serving: &mut Serving) -> Handled {
        (self.parked_bytes, self.told_holder) = (0, None);
        for Request {
            link,
            flags,
            command,
            payload,
        } in std::mem::take(&mut self.parked)
        {
            self.serve(
                serving,
                Request {
                    link,
                    flags,
                    command,
                    payload: Payload::Bytes(&payload),
                },
            )?;
        }
        Ok(())
    }

    /// Where the `len` bytes of a put may be received in place.
    pub fn room<'a>(
        &self,
        exposure: &'a Exposure,
        command: &Command,
        len: usize,
    ) -> Option<Destination<'a>> {
        let is_plain =
            command.action == Action::Put && command.slot == 0 && command.piece.len() == len;
        let is_admitted =
            matches!(self.lock, Lock::Free | Lock::Held(_)) && !self.continues_refusal(command);
        (is_plain && is_admitted).then(|| {
            exposure
                .extent(command.offset, command.total, None, command.piece.clone())?
                .room()
        })?
    }

    #[inline(always)]
    fn continues_refusal(&self, command: &Command) -> bool {
        self.is_refusing && command.piece.start > 0
    }

    /// Carries out a request that does not wait for the lock.
    #[inline(always)]
    pub fn serve(&mut self, serving: &mut Serving, request: Request<Payload>) -> Handled {
        let Request {
            link,
            flags,
            command,
            payload,
        } = request;
        let (mut rest, mut accesses, mut moved) = (payload.unplaced(), 0, 0);
        if command.is_none() && !matches!(self.lock, Lock::Denied(_)) {
            while let Some((offset, operand, after)) = Command::decode_put(rest)
                && let Some(extent) = serving.exposure.fixed_extent(offset, operand.len())
            {
                extent.transfer(operand.into());
                (rest, accesses, moved) = (after, accesses + 1, moved + operand.len());
            }
            (serving.stats).count_many(link, Protocol::Rma, Direction::Received, accesses, moved);
        }
        match command {
            Some(command) => self.execute_one(serving, link, &command, payload)?,
            None if !rest.is_empty() => self.execute_batch(serving, link, rest)?,
            None => {}
        }
        self.conclude(serving.exposure, flags)
    }

    #[inline(never)]
    fn execute_one(
        &mut self,
        serving: &mut Serving,
        link: LinkKind,
        command: &Command,
        operand: Payload,
    ) -> Handled {
        if operand.len() != command.action.operand_len(command.piece.len()) {
            return Err(MALFORMED);
        }
        self.execute(serving, link, &mut None, command, operand)
    }

    #[inline(never)]
    fn execute_batch(&mut self, serving: &mut Serving, link: LinkKind, mut rest: &[u8]) -> Handled {
        let mut guard = None;
        while !rest.is_empty() {
            let command = Command::decode(&mut rest).ok_or(MALFORMED)?;
            let operand;
            (operand, rest) = rest
                .split_at_checked(command.action.operand_len(command.piece.len()))
                .ok_or(MALFORMED)?;
            self.execute(serving, link, &mut guard, &command, Payload::Bytes(operand))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn conclude(&mut self, exposure: &Exposure, flags: Flags) -> Handled {
        if flags.wants_ack && matches!(self.lock, Lock::Denied(_)) {
            self.refuse(None);
        }
        if flags.unlocks && !self.replies.defer_unlock() {
            self.unlock(exposure);
        }
        if flags.wants_ack {
            self.has_refused = false;
            self.replies.add_ack();
        }
        if let Some(signal) = flags.signal {
            self.signals[signal as usize] += 1;
        }
        match self.replies.is_overfull() {
            true => Err("too many unanswered accesses"),
            false => Ok(()),
        }
    }

    #[inline(always)]
    pub fn unlock(&mut self, exposure: &Exposure) {
        if let Lock::Held(mode) = std::mem::take(&mut self.lock) {
            exposure.control().revoke(mode);
        }
    }

    #[inline(always)]
    fn execute<'a>(
        &mut self,
        serving: &mut Serving<'a>,
        link: LinkKind,
        guard: &mut Option<UpdateGuard<'a>>,
        command: &Command,
        operand: Payload,
    ) -> Handled {
        let (exposure, len) = (serving.exposure, command.piece.len());
        if matches!(
            command.action,
            Action::Describe | Action::Define | Action::Pin | Action::Share
        ) {
            return self.inform(serving, command, operand.unplaced());
        }
        let plan = plan_in(&self.plans, command.slot)?;
        let is_admitted = !matches!(self.lock, Lock::Denied(_)) && !self.continues_refusal(command);
        let extent = exposure.extent(
            command.offset,
            command.total,
            plan.map(Arc::as_ref),
            command.piece.clone(),
        );
        self.is_refusing = !is_admitted || extent.is_none();
        let Some(extent) = extent.filter(|_| is_admitted) else {
            self.refuse(Some(command));
            return Ok(());
        };
        match (command.action, operand) {
            (Action::Put, Payload::Bytes(bytes)) => extent.transfer(bytes.into()),
            (Action::Put, Payload::InPlace(_)) => {}
            (Action::Get, _) if len > LONGEST_COPIED_GET => {
                self.replies.add_read(command.clone(), plan.cloned())
            }
            (Action::Get, _) if !self.replies.is_overfull() => {
                Extent::from(self.replies.add_bytes(len)).transfer(extent.source())
            }
            _ => accumulate(
                exposure,
                guard,
                command,
                (extent, operand.unplaced()),
                &mut self.replies,
            )?,
        }
        let is_last = command.piece.end == command.total;
        (serving.stats).count_many(
            link,
            Protocol::Rma,
            Direction::Received,
            is_last.into(),
            len,
        );
        Ok(())
    }

    /// The commands that touch none of the window's bytes.
    #[inline(never)]
    fn inform(&mut self, serving: &mut Serving, command: &Command, operand: &[u8]) -> Handled {
        match command.action {
            Action::Pin | Action::Share if matches!(self.lock, Lock::Denied(_)) => {
                self.replies.add_key(0, usize::MAX, None)
            }
            Action::Pin => self.replies.add_key(command.offset, command.total, None),
            Action::Share => {
                let source = u64::from_le_bytes(operand.try_into().map_err(|_| MALFORMED)?);
                self.replies
                    .add_key(command.offset, command.total, Some(source))
            }
            Action::Describe if command.piece == (0..size_of::<Description>()) => {
                if self.seat.is_none() {
                    self.seat = Seat::numbered(*serving.seats_taken);
                    *serving.seats_taken += 1;
                }
                let description = serving.exposure.describe(command.offset, self.seat);
                self.replies
                    .add_bytes(size_of::<Description>())
                    .copy_from_slice(description.as_bytes());
            }
            Action::Define if command.slot > 0 && command.piece.start == self.defining.len() => {
                self.defining.extend_from_slice(operand);
                if command.piece.end == command.total {
                    let plan = Plan::decode(&std::mem::take(&mut self.defining))
                        .ok_or("a malformed plan")?;
                    self.plans.resize(PLAN_SLOTS, None);
                    self.plans[usize::from(command.slot - 1)] = Some(Arc::new(plan));
                }
            }
            _ => return Err(MALFORMED),
        }
        Ok(())
    }

    /// Tells the origin, unless that knows of a refusal already and awaits no bytes of this one.
    #[cold]
    fn refuse(&mut self, command: Option<&Command>) {
        let withheld = command
            .filter(|it| it.action.fetches())
            .map_or(0, |it| it.piece.len());
        if withheld == 0 && std::mem::replace(&mut self.has_refused, true) {
            return;
        }
        match (&self.lock, command) {
            (Lock::Denied(label), _) => {
                self.replies
                    .add_refusal(withheld, Refusal::HolderLost, Some(label.clone()))
            }
            (
                _,
                Some(&Command {
                    offset, total: len, ..
                }),
            ) => self
                .replies
                .add_refusal(withheld, Refusal::Outside { offset, len }, None),
            (_, None) => {}
        }
    }
}

/// Any command that holds the mutex of accumulates, which a batch then keeps to its end.
#[inline(never)]
fn accumulate<'a>(
    exposure: &'a Exposure,
    guard: &mut Option<UpdateGuard<'a>>,
    command: &Command,
    (extent, operand): (Extent, &[u8]),
    replies: &mut Replies,
) -> Handled {
    let (action, len) = (command.action, command.piece.len());
    if action.fetches() && (len > MOST_FETCHING || replies.is_overfull()) {
        return Err("too many unanswered accesses");
    }
    let update = exposure
        .update(command.code, command.width)
        .ok_or("an unknown operation")?;
    let guard = guard.get_or_insert_with(|| exposure.control().lock_updates());
    if action == Action::CompareSwap {
        let (new, expected) = operand.split_at(len);
        extent.swap_if_equal(guard, [new, expected], replies.add_bytes(len));
        return Ok(());
    } else if action.fetches() {
        Extent::from(replies.add_bytes(len)).transfer(extent.source());
    }
    if !operand.is_empty() {
        extent.apply(guard, update, operand.into());
    }
    Ok(())
}
