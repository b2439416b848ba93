use super::schedule::Area::{Input, Output};
use super::schedule::{Member, Schedule, Steps};

/// Joins the members' inputs in every output, by Bruck's algorithm: in each round a member doubles
/// the run of parts that it has, which begins with its own.
pub struct Allgather<B> {
    /// Where a rank's part begins in the output, and for the group's size where the last one ends.
    pub bound: B,
}

impl<B: Fn(usize) -> usize> Allgather<B> {
    /// One doubling, for a member that began with the part numbered `own`. A run that wraps round
    /// takes two messages.
    pub(super) fn double(&self, member: Member, own: usize, round: usize, steps: &mut impl Steps) {
        let (size, distance) = (member.size, 1 << round);
        let run = |first: usize| {
            let end = first + distance.min(size - distance);
            [first..end.min(size), 0..end.saturating_sub(size)]
                .map(|parts| (self.bound)(parts.start)..(self.bound)(parts.end))
                .into_iter()
                .filter(|bytes| !bytes.is_empty())
        };
        for bytes in run((own + distance) % size) {
            steps.receive(member.after(distance), Output.at(bytes));
        }
        for bytes in run(own) {
            steps.send(member.before(distance), Output.at(bytes));
        }
    }
}

impl<B: Fn(usize) -> usize> Schedule for Allgather<B> {
    fn rounds(&self, member: Member) -> usize {
        1 + member.doublings()
    }

    fn round(&self, member: Member, round: usize, steps: &mut impl Steps) {
        if round > 0 {
            return self.double(member, member.rank, round - 1, steps);
        }
        let own = (self.bound)(member.rank)..(self.bound)(member.rank + 1);
        steps.copy(Input.at(0..own.len()), Output.at(own));
    }
}
