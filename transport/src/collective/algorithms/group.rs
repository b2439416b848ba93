//! The members among which one phase of a collective runs.

use crate::collective::layout::Layout;

#[derive(Clone, Copy)]
enum Nodes<'a> {
    Ranks,
    /// This host's seats in this order, or if it is empty in their own.
    Seats(&'a [u32]),
    /// A member of each host: the one on that seat, but on one host perhaps another.
    Hosts {
        seat: usize,
        exception: Option<(usize, usize)>,
    },
}

/// Its nodes are numbered in the order in which a reduction takes their terms.
#[derive(Clone, Copy)]
pub struct Group<'a> {
    layout: &'a Layout,
    nodes: Nodes<'a>,
    pub size: usize,
    /// `None` for a member that only keeps count of the group's rounds.
    pub me: Option<usize>,
    /// Whether the nodes post on the board. Otherwise they send messages.
    pub is_on_board: bool,
}

impl<'a> Group<'a> {
    pub fn of_ranks(layout: &'a Layout) -> Self {
        Self {
            layout,
            nodes: Nodes::Ranks,
            size: layout.size,
            me: Some(layout.rank),
            is_on_board: false,
        }
    }

    /// With `by_cache` those that share a cache are neighbours. Otherwise they stand by rank.
    pub fn on_host(layout: &'a Layout, by_cache: bool, is_on_board: bool) -> Self {
        let mut group = Self {
            layout,
            nodes: Nodes::Seats(if by_cache { layout.near() } else { &[] }),
            size: layout.seats(),
            me: None,
            is_on_board,
        };
        group.me = Some(group.node_on(layout.seat));
        group
    }

    /// The member on `seat` of each host. A `root`, given by its host and seat, stands for its own.
    pub fn of_hosts(layout: &'a Layout, seat: usize, root: Option<(usize, usize)>) -> Self {
        let mut group = Self {
            layout,
            nodes: Nodes::Hosts {
                seat,
                exception: root,
            },
            size: layout.hosts(),
            me: None,
            is_on_board: false,
        };
        group.me = (group.seat(layout.host) == layout.seat).then_some(layout.host);
        group
    }

    /// The node's seat on its host.
    pub fn seat(&self, node: usize) -> usize {
        match self.nodes {
            Nodes::Ranks => unreachable!("the ranks of all hosts share no board"),
            Nodes::Seats(order) => order.get(node).map_or(node, |&seat| seat as usize),
            Nodes::Hosts { seat, exception } => exception
                .filter(|&(host, _)| host == node)
                .map_or(seat, |(_, seat)| seat),
        }
    }

    pub fn rank(&self, node: usize) -> usize {
        match self.nodes {
            Nodes::Ranks => node,
            Nodes::Seats(_) => self.layout.rank_on_seat(self.seat(node)),
            Nodes::Hosts { .. } => self
                .layout
                .rank_at(self.layout.bound(node) + self.seat(node)),
        }
    }

    /// The node of a seat of this host. Among all ranks of one host, a seat is a rank.
    pub fn node_on(&self, seat: usize) -> usize {
        match self.nodes {
            Nodes::Seats(order) => {
                (order.iter().position(|&it| it as usize == seat)).unwrap_or(seat)
            }
            _ => seat,
        }
    }
}
