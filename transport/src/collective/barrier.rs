use super::schedule::Area::Scratch;
use super::schedule::{Member, Schedule, Steps};

/// A barrier by dissemination: in round `r` each member signals the one `2^r` places after it.
pub struct Barrier;

impl Schedule for Barrier {
    fn rounds(&self, member: Member) -> usize {
        member.doublings()
    }

    fn round(&self, member: Member, round: usize, steps: &mut impl Steps) {
        steps.send(member.after(1 << round), Scratch.at(0..0));
        steps.receive(member.before(1 << round), Scratch.at(0..0));
    }
}
