//! The levels of the trees over a group.
//!
//! All are cut from one binary tree, which is [`Grouping::Folded`](crate::collective::builder::Grouping). So a
//! reduction has the same bits whichever algorithm runs it, and need not commute.

use std::ops::Range;

use smallvec::SmallVec;

use super::group::Group;
use super::level::{Level, Member};

/// From the leaves up. A group of one has none.
pub type Levels<'a> = SmallVec<[Level<'a>; 2]>;

/// How wide the levels are.
#[derive(Clone, Copy)]
pub struct Radix {
    /// A group of up to so many is one level.
    pub flat: usize,
    /// Otherwise each joins at most this many subtrees, a power of two.
    pub most: usize,
}

impl Radix {
    pub const FLAT: Self = Self {
        flat: usize::MAX,
        most: 2,
    };
}

/// A power of two of leaves, of which the first few are two nodes each.
#[derive(Clone, Copy)]
struct Fold {
    leaves: usize,
    pairs: usize,
}

impl Fold {
    fn new(size: usize) -> Self {
        let leaves = 1 << size.ilog2();
        let pairs = size - leaves;
        Self { leaves, pairs }
    }

    fn first_node(self, leaf: usize) -> usize {
        leaf + leaf.min(self.pairs)
    }

    fn nodes(self, first_leaf: usize, leaves: usize) -> Range<usize> {
        self.first_node(first_leaf)..self.first_node(first_leaf + leaves)
    }

    fn leaf(self, node: usize) -> usize {
        node - node.div_ceil(2).min(self.pairs)
    }

    /// For each level, the leaves of one subtree and how many subtrees it joins.
    fn levels(self, radix: Radix) -> impl Iterator<Item = (usize, usize)> {
        let (bits, count) = (
            self.leaves.ilog2(),
            self.leaves.ilog2().div_ceil(radix.most.ilog2()),
        );
        let below = move |level: u32| 1 << (bits * level).div_ceil(count);
        (0..count).map(move |level| (below(level), below(level + 1) / below(level)))
    }
}

fn single(node: usize) -> Member {
    let covers = node..node + 1;
    Member { node, covers }
}

fn level<'a>(
    group: Group<'a>,
    members: impl Iterator<Item = Member>,
    root: Option<usize>,
) -> Level<'a> {
    let mut members: SmallVec<[Member; 4]> = members.collect();
    let me = members
        .iter()
        .position(|member| Some(member.node) == group.me);
    if me.is_none() {
        members.clear();
    }
    let toward_root = root.and_then(|root| {
        members
            .iter()
            .position(|member| member.covers.contains(&root))
    });
    let head = toward_root.unwrap_or(0);
    Level {
        group,
        members,
        me,
        owners: head..head + 1,
        toward_root,
        has_guests: true,
    }
}

/// One node stands for each subtree: the root if it is in it, and otherwise the first.
pub fn rooted(group: Group, radix: Radix, root: usize) -> Levels {
    if group.size <= radix.flat {
        let all = (group.size > 1).then(|| level(group, (0..group.size).map(single), Some(root)));
        return all.into_iter().collect();
    }
    let fold = Fold::new(group.size);
    let leaf = fold.leaf(group.me.unwrap_or(0));
    let levels = fold.levels(radix).map(|(leaves, subtrees)| {
        let first = leaf - leaf % (leaves * subtrees);
        let subtree = |index: usize| {
            let covers = fold.nodes(first + index * leaves, leaves);
            let node = if covers.contains(&root) {
                root
            } else {
                covers.start
            };
            Member { node, covers }
        };
        match leaves {
            1 => level(group, fold.nodes(first, subtrees).map(single), Some(root)),
            _ => level(group, (0..subtrees).map(subtree), Some(root)),
        }
    });
    levels.collect()
}

/// As [`rooted`], but the members of the top level are all owners.
pub fn with_flat_top(group: Group, radix: Radix) -> Levels {
    let mut levels = rooted(group, radix, 0);
    let is_single = levels.len() == 1;
    if let Some(top) = levels.last_mut() {
        let subtrees = || {
            Fold::new(group.size)
                .levels(radix)
                .last()
                .map_or(1, |(_, subtrees)| subtrees)
        };
        top.owners = 0..if is_single { group.size } else { subtrees() };
        top.has_guests = false;
    }
    levels
}

/// Nearly every node takes part in every level, with those that have its place in the other subtrees.
pub fn butterfly(group: Group, radix: Radix, root: Option<usize>) -> Levels {
    let whole = |owners: usize, has_guests: bool, level| Level {
        owners: 0..owners,
        has_guests,
        ..level
    };
    if group.size <= radix.flat {
        let all = (group.size > 1).then(|| level(group, (0..group.size).map(single), root));
        return all
            .map(|all| whole(group.size, false, all))
            .into_iter()
            .collect();
    }
    let (fold, me) = (Fold::new(group.size), group.me.unwrap_or(0));
    let (_, bottom) = fold.levels(radix).next().expect("the group has two nodes");
    // The first `bottom` nodes of each group at the lowest level take the numbers of its leaves.
    let first = fold.leaf(me) / bottom * bottom;
    let number = first + (me - fold.first_node(first)) % bottom;
    let node = |number: usize| fold.first_node(number / bottom * bottom) + number % bottom;
    let levels = fold.levels(radix).map(|(leaves, subtrees)| {
        let first = number - number % (leaves * subtrees);
        let subtree = |index: usize| Member {
            node: node(first + index * leaves + number % leaves),
            covers: fold.nodes(first + index * leaves, leaves),
        };
        match leaves {
            1 => whole(
                subtrees,
                fold.pairs > 0,
                level(group, fold.nodes(first, subtrees).map(single), root),
            ),
            _ => whole(
                subtrees,
                false,
                level(group, (0..subtrees).map(subtree), root),
            ),
        }
    });
    levels.collect()
}
