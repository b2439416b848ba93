//! What the link says of itself.

use rucx_params::LinkKind;

use crate::link::stream::MAX_FRAME;
use crate::link::{Attributes, Lane, Route, SingleCopy};

pub(super) const fn lane(rail: u8) -> Lane {
    Lane::buffered(LinkKind::Verbs, rail)
}

pub(in crate::link) const ROUTE: Route = Route {
    lane: lane(0),
    max_frame: MAX_FRAME,
    attributes: Attributes {
        single_copy: SingleCopy::Rdma,
        preference: 1,
        has_own_keepalive: true,
        reaches_other_hosts: true,
    },
};
