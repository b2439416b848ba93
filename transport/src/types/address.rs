//! How workers find each other.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::types::error::Error;

/// Raised with every change to the address, the frames, the ring, the board or a schedule.
const WIRE_VERSION: u16 = 16;
const MAGIC: [u8; 4] = *b"rucx";
const MAX_LABEL: usize = 200;
pub(crate) const MAX_INTERFACES: usize = 1024;
pub(crate) const MAX_PORTS: usize = 4;

/// What a worker publishes so that others can reach it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// Unique among all workers that may meet.
    pub name: u64,
    /// Names the worker in messages to the user.
    pub label: String,
    /// A secret that both ends of a connection must prove that they know.
    pub key: [u8; 16],
    /// Which of its connections to the other worker is meant.
    pub connection: ConnectionId,
    pub shm: Option<ShmAddress>,
    pub tcp: Option<TcpAddress>,
    pub verbs: Vec<PortAddress>,
}

/// Tells the connections between two workers apart. Each is a peer of its own to the protocols and links.
///
/// The *shared* connection is the one that an address leads to. Its ends have the same number, which is 0 and
/// grows when it has been closed. A *dedicated* one has a random number, whose last bit differs between its ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ConnectionId(pub u64);

impl ConnectionId {
    const DEDICATED: u64 = 1 << 63;

    pub fn dedicated(random: u64) -> Self {
        Self(random | Self::DEDICATED)
    }

    pub fn is_shared(self) -> bool {
        self.0 < Self::DEDICATED
    }

    pub fn other_end(self) -> Self {
        Self(self.0 ^ u64::from(!self.is_shared()))
    }

    /// The shared connection that follows this one.
    pub fn next(self) -> Self {
        Self((self.0 + 1) % Self::DEDICATED)
    }
}

/// Enough of a verbs port to tell which of a peer's it may reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PortAddress {
    pub gid: [u8; 16],
    pub is_ethernet: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TcpAddress {
    /// A hash of the kernel, the host's name and the network namespace.
    pub host: u64,
    /// Otherwise the addresses serve only to set up verbs.
    pub carries_frames: bool,
    /// Never empty.
    pub interfaces: Arc<[Interface]>,
}

impl TcpAddress {
    fn beyond_loopback(&self) -> impl Iterator<Item = IpAddr> {
        let all = self.interfaces.iter().map(|interface| interface.ip);
        all.filter(|ip| !ip.is_loopback())
    }

    /// Clones of a running machine may have the same hash, so the addresses must agree with it.
    pub fn shares_host_with(&self, other: &Self) -> bool {
        let has_only_loopback = |address: &Self| address.beyond_loopback().next().is_none();
        let is_common = |ip| other.beyond_loopback().any(|theirs| theirs == ip);
        self.host == other.host
            && (has_only_loopback(self)
                || has_only_loopback(other)
                || self.beyond_loopback().any(is_common))
    }
}

/// Where a worker listens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interface {
    pub ip: IpAddr,
    /// The length of the subnet's prefix.
    pub prefix: u8,
    pub port: u16,
    /// A hash of the device's name.
    pub device: u32,
}

impl Interface {
    pub fn socket_address(&self) -> SocketAddr {
        SocketAddr::new(self.ip, self.port)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ShmAddress {
    /// The random part of the listening socket's name, which anyone on the host can list.
    pub socket: u64,
    /// Where the worker keeps its key, so that a peer can check whose memory it reads.
    pub key_location: u64,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Preamble {
    magic: [u8; 4],
    version: U16,
}

/// It follows the preamble. The interfaces, the ports and the label follow it.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    name: U64,
    key: [u8; 16],
    connection: U64,
    socket: U64,
    /// Zero without shm.
    key_location: U64,
    host: U64,
    interfaces: U16,
    carries_frames: u8,
    ports: u8,
    label: u8,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct InterfaceRecord {
    ip: [u8; 16],
    prefix: u8,
    port: U16,
    device: U32,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct PortRecord {
    gid: [u8; 16],
    is_ethernet: u8,
}

/// An address of either family, as IPv6 spells it.
pub(crate) fn ip_bytes(ip: IpAddr) -> [u8; 16] {
    match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
        IpAddr::V6(ip) => ip.octets(),
    }
}

impl Address {
    /// The bytes that tell the wire version, in every release.
    pub const PREAMBLE: usize = size_of::<Preamble>();
    /// No encoded address is longer.
    pub const MAX_LEN: usize = Self::PREAMBLE
        + size_of::<Header>()
        + size_of::<[InterfaceRecord; MAX_INTERFACES]>()
        + size_of::<[PortRecord; MAX_PORTS]>()
        + MAX_LABEL;

    pub fn preamble() -> [u8; Self::PREAMBLE] {
        let (magic, version) = (MAGIC, WIRE_VERSION.into());
        zerocopy::transmute!(Preamble { magic, version })
    }

    /// Tells workers apart and orders them. A launcher may give a name again, but no key recurs.
    pub fn identity(&self) -> (u64, [u8; 16]) {
        (self.name, self.key)
    }

    /// Whether this worker decides, where it and `other` both try to open a lane.
    pub fn leads(&self, other: &Self) -> bool {
        (self.identity(), other.connection.other_end()) < (other.identity(), other.connection)
    }

    /// What this worker introduces itself with to `other`.
    pub fn encode_for(&self, other: &Self) -> Vec<u8> {
        self.encode_as(other.connection.other_end())
    }

    /// Stands for a worker that is not known yet, or no longer.
    pub fn unknown(label: String, connection: ConnectionId) -> Self {
        Self {
            name: 0,
            label,
            key: [0; 16],
            connection,
            shm: None,
            tcp: None,
            verbs: Vec::new(),
        }
    }

    pub fn allows_tcp_frames(&self) -> bool {
        self.tcp.as_ref().is_some_and(|tcp| tcp.carries_frames)
    }

    pub fn encode(&self) -> Vec<u8> {
        self.encode_as(self.connection)
    }

    pub fn encode_as(&self, connection: ConnectionId) -> Vec<u8> {
        let interfaces = self.tcp.iter().flat_map(|tcp| &*tcp.interfaces);
        let interfaces = Vec::from_iter(interfaces.map(|interface| InterfaceRecord {
            ip: ip_bytes(interface.ip),
            prefix: interface.prefix,
            port: interface.port.into(),
            device: interface.device.into(),
        }));
        let ports = Vec::from_iter(self.verbs.iter().map(|port| PortRecord {
            gid: port.gid,
            is_ethernet: port.is_ethernet.into(),
        }));
        let label = &self.label.as_bytes()[..self.label.len().min(MAX_LABEL)];
        let header = Header {
            name: self.name.into(),
            key: self.key,
            connection: connection.0.into(),
            socket: self.shm.map_or(0, |shm| shm.socket).into(),
            key_location: self.shm.map_or(0, |shm| shm.key_location).into(),
            host: self.tcp.as_ref().map_or(0, |tcp| tcp.host).into(),
            interfaces: (interfaces.len() as u16).into(),
            carries_frames: self.allows_tcp_frames().into(),
            ports: ports.len() as u8,
            label: label.len() as u8,
        };
        [
            &Self::preamble(),
            header.as_bytes(),
            interfaces.as_bytes(),
            ports.as_bytes(),
            label,
        ]
        .concat()
    }

    /// Bytes after its end do not count, so that it may lie at the start of a longer buffer.
    pub fn decode(bytes: &[u8]) -> Result<Self, Error> {
        let Ok((
            Preamble {
                magic: MAGIC,
                version,
            },
            rest,
        )) = Preamble::read_from_prefix(bytes)
        else {
            return Err(Error::BadAddress);
        };
        let (ours, theirs) = (WIRE_VERSION, version.get());
        if theirs != ours {
            return Err(Error::Version { ours, theirs });
        }
        Self::decode_after_preamble(rest).ok_or(Error::BadAddress)
    }

    fn decode_after_preamble(bytes: &[u8]) -> Option<Self> {
        let (header, rest) = Header::read_from_prefix(bytes).ok()?;
        let (interfaces, rest) =
            <[InterfaceRecord]>::ref_from_prefix_with_elems(rest, header.interfaces.into()).ok()?;
        let (ports, rest) =
            <[PortRecord]>::ref_from_prefix_with_elems(rest, header.ports.into()).ok()?;
        let label = rest.get(..header.label.into())?;
        if interfaces.len() > MAX_INTERFACES || ports.len() > MAX_PORTS || label.len() > MAX_LABEL {
            return None;
        }
        let interface = |record: &InterfaceRecord| Interface {
            ip: IpAddr::from(record.ip).to_canonical(),
            prefix: record.prefix,
            port: record.port.get(),
            device: record.device.get(),
        };
        let port = |record: &PortRecord| PortAddress {
            gid: record.gid,
            is_ethernet: record.is_ethernet != 0,
        };
        Some(Self {
            name: header.name.get(),
            label: String::from_utf8_lossy(label).into_owned(),
            key: header.key,
            connection: ConnectionId(header.connection.get()),
            shm: (header.key_location != 0).then(|| ShmAddress {
                socket: header.socket.get(),
                key_location: header.key_location.get(),
            }),
            tcp: (!interfaces.is_empty()).then(|| TcpAddress {
                host: header.host.get(),
                carries_frames: header.carries_frames != 0,
                interfaces: interfaces.iter().map(interface).collect(),
            }),
            verbs: ports.iter().map(port).collect(),
        })
    }

    /// An address that no real link can reach.
    #[cfg(any(test, fuzzing))]
    pub fn of_rank(rank: usize) -> Self {
        Self {
            name: rank as u64,
            label: format!("rank {rank}"),
            key: [rank as u8; 16],
            connection: ConnectionId::default(),
            shm: None,
            tcp: None,
            verbs: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_survives_encoding() {
        let mut address = Address::of_rank(7);
        assert_eq!(Address::decode(&address.encode()).as_ref(), Ok(&address));
        address.shm = Some(ShmAddress {
            socket: 5,
            key_location: 9,
        });
        let interface = |ip: &str| Interface {
            ip: ip.parse().unwrap(),
            prefix: 24,
            port: 7,
            device: 3,
        };
        address.verbs = vec![PortAddress {
            gid: [6; 16],
            is_ethernet: true,
        }];
        address.tcp = Some(TcpAddress {
            host: 4,
            carries_frames: true,
            interfaces: [interface("10.0.0.1"), interface("fd00::1")].into(),
        });
        let padded = [address.encode(), vec![0; 300]].concat();
        assert_eq!(Address::decode(&padded), Ok(address));
    }

    #[test]
    fn another_wire_version_is_refused_by_number() {
        let mut bytes = Address::of_rank(1).encode();
        bytes[4..6].copy_from_slice(&999u16.to_le_bytes());
        let (ours, theirs) = (WIRE_VERSION, 999);
        assert_eq!(
            Address::decode(&bytes),
            Err(Error::Version { ours, theirs })
        );
    }

    #[test]
    fn a_cut_address_is_malformed() {
        let bytes = Address::of_rank(1).encode();
        assert_eq!(Address::decode(&bytes[..20]), Err(Error::BadAddress));
    }
}
