//! How a port is reached: its LID, GID and partition.

use std::mem::zeroed;
use std::net::Ipv6Addr;

use rdma_sys::*;
use rucx_params::Config;

use super::device::Context;
use super::library::loaded;
use crate::types::address::PortAddress;

const LINK_LAYER_ETHERNET: u8 = 2;
const GRH_REQUIRED: u8 = 1;
/// Two members of a partition cannot talk if both lack this bit.
const FULL_MEMBER: u16 = 0x8000;

/// What the parameters ask of every port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Wishes {
    gid_index: Option<u8>,
    pkey: Option<u16>,
    pub service_level: u8,
    pub traffic_class: u8,
}

impl Wishes {
    pub fn of(config: &Config) -> Self {
        Self {
            gid_index: config.verbs_gid_index,
            pkey: config.verbs_pkey,
            service_level: config.verbs_sl.unwrap_or(0),
            traffic_class: config.verbs_traffic_class.unwrap_or(0),
        }
    }
}

/// How a port is reached at present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Attachment {
    pub address: PortAddress,
    pub gid_index: u8,
    pub pkey_index: u16,
    pub lid: u16,
    /// Whether packets need a global header even within the subnet.
    pub is_global: bool,
    pub mtu: u8,
    pub max_message: usize,
    pub wishes: Wishes,
}

/// The network device under a RoCE GID, or that GID's kind. Only sysfs has both in every release.
pub(super) fn gid_attribute(device: &str, port: u8, attribute: &str, index: u8) -> Option<String> {
    let path = format!("/sys/class/infiniband/{device}/ports/{port}/gid_attrs/{attribute}/{index}");
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

/// The index of the wanted partition, or else of the first that any other member can talk to. A
/// limited member can still reach a full one.
fn choose_partition(table: impl Iterator<Item = u16>, wanted: Option<u16>) -> Option<u16> {
    let name = |key: u16| key & !FULL_MEMBER;
    let mut fitting = table
        .zip(0..)
        .filter(|&(key, _)| name(key) != 0 && wanted.is_none_or(|wanted| name(key) == name(wanted)))
        .peekable();
    let first = *fitting.peek()?;
    Some(
        fitting
            .find(|(key, _)| key & FULL_MEMBER != 0)
            .unwrap_or(first)
            .1,
    )
}

/// In units of 100 Mb/s, from the codes that a port reports. Each code is one bit.
fn rate(width: u8, speed: u8) -> u32 {
    const LANES: [u32; 5] = [1, 4, 8, 12, 2];
    const SPEEDS: [u32; 8] = [25, 50, 100, 100, 140, 250, 500, 1000];
    let look_up = |table: &[u32], code: u8| table.get(code.trailing_zeros() as usize).copied();
    // A speed without a bit here is newer, and so faster, than those with one.
    look_up(&LANES, width).unwrap_or(1) * look_up(&SPEEDS, speed).unwrap_or(2000)
}

/// Returns the port's rate too. The error says why it cannot be used now.
pub(super) fn attach(
    context: &Context,
    device: &str,
    port: u8,
    wishes: Wishes,
) -> Result<(Attachment, u32), String> {
    // SAFETY: all zeros is a valid description, which the call then fills.
    let attributes = unsafe {
        let mut attributes: ibv_port_attr = zeroed();
        ((loaded().ibv_query_port)(context.raw(), port, &mut attributes) == 0).then_some(attributes)
    };
    let attributes = attributes.filter(|port| port.state == ibv_port_state::IBV_PORT_ACTIVE);
    let attributes = attributes.ok_or_else(|| format!("port {device}:{port} is down"))?;
    let gid = |index: u8| {
        // SAFETY: all zeros is a valid GID, which the call then fills; both members are plain bytes.
        let gid = unsafe {
            let mut gid: ibv_gid = zeroed();
            ((loaded().ibv_query_gid)(context.raw(), port, index.into(), &mut gid) == 0)
                .then_some(gid.raw)
        };
        gid.filter(|gid| gid[8..] != [0; 8]).map(|gid| (index, gid))
    };
    let is_ethernet = attributes.link_layer == LINK_LAYER_ETHERNET;
    // Version 2 can be routed, and an IPv4 address is the likeliest to be what the peers use.
    let rank = |&(index, gid): &(u8, [u8; 16])| {
        let ip = Ipv6Addr::from(gid);
        let is_v2 =
            gid_attribute(device, port, "types", index).is_some_and(|kind| kind == "RoCE v2");
        (
            !is_v2,
            ip.to_ipv4_mapped().is_none(),
            ip.is_unicast_link_local(),
        )
    };
    let chosen = match wishes.gid_index {
        None if is_ethernet => {
            let gids = (0..=u8::MAX)
                .take(attributes.gid_tbl_len as usize)
                .filter_map(gid);
            // Each entry costs a system call, and the best kind usually comes early.
            let best = gids.clone().find(|gid| rank(gid) == (false, false, false));
            best.or_else(|| gids.min_by_key(rank))
        }
        index => gid(index.unwrap_or(0)),
    };
    let (gid_index, gid) = chosen.ok_or_else(|| match wishes.gid_index {
        Some(index) => format!("port {device}:{port} has no GID at verbs_gid_index={index}"),
        None => format!("port {device}:{port} has no GID"),
    })?;
    let pkey = |index: u16| {
        let mut key = 0;
        // SAFETY: the call writes one key, or none if it fails.
        unsafe { (loaded().ibv_query_pkey)(context.raw(), port, index.into(), &mut key) };
        u16::from_be(key)
    };
    // RoCE has no partitions, and a job script may name one for the InfiniBand ports beside it.
    let pkey_index = match is_ethernet {
        true => Some(0),
        false => choose_partition((0..attributes.pkey_tbl_len).map(pkey), wishes.pkey),
    };
    let pkey_index = pkey_index.ok_or_else(|| match wishes.pkey {
        Some(key) => format!("port {device}:{port} is not in partition verbs_pkey={key:#x}"),
        None => format!("port {device}:{port} is in no partition"),
    })?;
    let attachment = Attachment {
        address: PortAddress { gid, is_ethernet },
        gid_index,
        pkey_index,
        lid: attributes.lid,
        is_global: is_ethernet || attributes.flags & GRH_REQUIRED != 0,
        mtu: attributes.active_mtu as u8,
        max_message: attributes.max_msg_sz as usize,
        wishes,
    };
    Ok((
        attachment,
        rate(attributes.active_width, attributes.active_speed),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_with_full_membership_comes_before_one_with_limited() {
        let choose = |table: &[u16], wanted| choose_partition(table.iter().copied(), wanted);
        let table = [0x7fff, 0x8000, 0x0005, 0x8002, 0x8005, 0];
        assert_eq!(choose(&table, None), Some(3));
        assert_eq!(choose(&table, Some(5)), Some(4));
        assert_eq!(choose(&table, Some(0xffff)), Some(0));
        assert_eq!(choose(&table, Some(0x8003)), None);
        assert_eq!(choose(&[0, 0x7fff], None), Some(1));
    }

    #[test]
    fn rates_follow_width_and_speed() {
        // One lane of 25 Gb/s, and four of 50 and two of 100.
        assert_eq!([rate(1, 32), rate(2, 64), rate(16, 128)], [250, 2000, 2000]);
    }
}
