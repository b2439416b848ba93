use super::schedule::Area::{Input, Output, Scratch};
use super::schedule::{Member, Schedule, Steps};

/// An allreduce with one round of messages: each member sends its input to all the others at once.
/// All then combine the terms by the same balanced tree, in the order of ranks, and so get the
/// same bits. The number of messages grows with the square of the group's size.
pub struct DirectAllreduce<K> {
    pub len: usize,
    pub kernel: K,
}

impl<K: Fn(&[u8], &mut [u8])> Schedule for DirectAllreduce<K> {
    fn rounds(&self, _: Member) -> usize {
        2
    }

    fn scratch_len(&self, member: Member) -> usize {
        member.size * self.len
    }

    #[inline(always)]
    fn round(&self, member: Member, round: usize, steps: &mut impl Steps) {
        let (size, whole) = (member.size, 0..self.len);
        let term = |rank: usize| Scratch.block(rank, self.len);
        if round == 0 {
            for other in (1..size).map(|distance| member.after(distance)) {
                steps.send(other, Input.at(whole.clone()));
            }
            for other in (1..size).map(|distance| member.after(distance)) {
                steps.receive(other, term(other));
            }
            return steps.copy(Input.at(whole), term(member.rank));
        }
        // Each subtree leaves its result in its last term.
        let mut width = 1;
        while width < size {
            let mut left = width - 1;
            while left < size - 1 {
                steps.reduce(term(left), term((left + width).min(size - 1)), &self.kernel);
                left += 2 * width;
            }
            width *= 2;
        }
        steps.copy(term(size - 1), Output.at(whole));
    }
}
