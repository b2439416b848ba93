use super::allgather::Allgather;
use super::schedule::Area::{Input, Output};
use super::schedule::{Member, Schedule, Steps};

/// From this length on, the tree only scatters, and an allgather follows. Each member then moves
/// the bytes twice, where the root would send them once to every child.
const LONG: usize = 256 << 10;

/// Copies the root's input to every output, its own too, down a binomial tree.
pub struct Broadcast {
    pub len: usize,
    pub root: usize,
}

impl Broadcast {
    fn scatters(&self, member: Member) -> bool {
        self.len >= LONG && member.size > 4
    }
}

impl Schedule for Broadcast {
    fn rounds(&self, member: Member) -> usize {
        match self.len {
            0 => 0,
            _ if self.scatters(member) => 2 + member.doublings(),
            _ => 2,
        }
    }

    fn round(&self, member: Member, round: usize, steps: &mut impl Steps) {
        let (len, size) = (self.len, member.size);
        // Nodes count from the root. A node's lowest bit is the distance from its parent, and the
        // width of its subtree.
        let node = member.before(self.root);
        let width = if node == 0 {
            size
        } else {
            1 << node.trailing_zeros()
        };
        let bound = |node: usize| (len.div_ceil(size) * node).min(len);
        let wanted_by = |node: usize, width: usize| match self.scatters(member) {
            true => Output.at(bound(node)..bound(node + width)),
            false => Output.at(0..len),
        };
        match round {
            0 if node == 0 => steps.copy(Input.at(0..len), Output.at(0..len)),
            0 => steps.receive(member.before(width), wanted_by(node, width)),
            1 => {
                let distances = (0..member.doublings()).rev().map(|bit| 1 << bit);
                for distance in distances.filter(|&distance| distance < width.min(size - node)) {
                    steps.send(member.after(distance), wanted_by(node + distance, distance));
                }
            }
            _ => Allgather { bound }.double(member, node, round - 2, steps),
        }
    }
}
