//! What the link says of itself.

use rucx_params::LinkKind;

use crate::link::stream::MAX_FRAME;
use crate::link::{Attributes, Lane, Route, SingleCopy};

pub(super) const fn lane(rail: u8) -> Lane {
    Lane::buffered(LinkKind::Tcp, rail)
}

pub(crate) const ROUTE: Route = Route {
    lane: lane(0),
    max_frame: MAX_FRAME,
    attributes: Attributes {
        single_copy: SingleCopy::None,
        preference: 0,
        has_own_keepalive: false,
        reaches_other_hosts: true,
    },
};
