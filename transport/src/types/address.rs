//! How workers find each other.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

pub(crate) use crate::sys::random;
pub(crate) use crate::types::endpoint::Endpoint;
use crate::types::error::Error;

/// Raised with every change to the address, the frames or the ring.
const WIRE_VERSION: u16 = 8;
const MAGIC: [u8; 4] = *b"rucx";
const MAX_LABEL: usize = 200;
pub(crate) const MAX_INTERFACES: usize = 1024;
pub(crate) const MAX_PORTS: usize = 4;
const PORT_LEN: usize = 16 + 1;
const INTERFACE_LEN: usize = 16 + 1 + 2 + 4;

/// What a worker publishes so that others can reach it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// Unique among all workers that may meet.
    pub name: u64,
    /// Names the worker in messages to the user.
    pub label: String,
    /// A secret that both ends of a connection must prove that they know.
    pub key: [u8; 16],
    pub shm: Option<ShmAddress>,
    pub tcp: Option<TcpAddress>,
    pub verbs: Vec<PortAddress>,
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

    fn encode(&self) -> Vec<u8> {
        let ip = match self.ip {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        [
            &ip.octets()[..],
            &[self.prefix],
            &self.port.to_le_bytes(),
            &self.device.to_le_bytes(),
        ]
        .concat()
    }

    fn decode(bytes: &mut &[u8]) -> Result<Self, Error> {
        Ok(Self {
            ip: IpAddr::from(take::<16>(bytes)?).to_canonical(),
            prefix: u8::from_le_bytes(take(bytes)?),
            port: u16::from_le_bytes(take(bytes)?),
            device: u32::from_le_bytes(take(bytes)?),
        })
    }
}

fn take<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], Error> {
    let (field, rest) = bytes.split_first_chunk().ok_or(Error::BadAddress)?;
    *bytes = rest;
    Ok(*field)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ShmAddress {
    /// The random part of the listening socket's name, which anyone on the host can list.
    pub socket: u64,
    /// Where the worker keeps its key, so that a peer can check whose memory it reads.
    pub key_location: u64,
}

impl Address {
    /// The bytes that tell the wire version, in every release.
    pub const PREAMBLE: usize = MAGIC.len() + size_of::<u16>();
    /// No encoded address is longer.
    pub const MAX_LEN: usize =
        64 + MAX_INTERFACES * INTERFACE_LEN + MAX_PORTS * PORT_LEN + MAX_LABEL;

    /// Tells workers apart and orders them. A launcher may give a name again, but no key recurs.
    pub fn identity(&self) -> (u64, [u8; 16]) {
        (self.name, self.key)
    }

    /// Whether this worker decides, where it and `other` both try to open a lane.
    pub fn leads(&self, other: &Self) -> bool {
        self.identity() < other.identity()
    }

    pub fn allows_tcp_frames(&self) -> bool {
        self.tcp.as_ref().is_some_and(|tcp| tcp.carries_frames)
    }

    pub fn encode(&self) -> Vec<u8> {
        let (socket, key_location) = self.shm.map_or((0, 0), |s| (s.socket, s.key_location));
        let (host, interfaces) = self
            .tcp
            .as_ref()
            .map_or((0, &[][..]), |tcp| (tcp.host, &tcp.interfaces));
        let label = self.label.as_bytes();
        [
            &MAGIC[..],
            &WIRE_VERSION.to_le_bytes(),
            &self.name.to_le_bytes(),
            &self.key,
            &socket.to_le_bytes(),
            &key_location.to_le_bytes(),
            &host.to_le_bytes(),
            &(interfaces.len() as u16).to_le_bytes(),
            &[
                self.tcp
                    .as_ref()
                    .is_some_and(|tcp| tcp.carries_frames)
                    .into(),
                self.verbs.len() as u8,
            ],
            &interfaces
                .iter()
                .flat_map(Interface::encode)
                .collect::<Vec<_>>(),
            &self
                .verbs
                .iter()
                .flat_map(|port| port.gid.into_iter().chain([port.is_ethernet.into()]))
                .collect::<Vec<_>>(),
            &label[..label.len().min(MAX_LABEL)],
        ]
        .concat()
    }

    pub fn decode(mut bytes: &[u8]) -> Result<Self, Error> {
        if take(&mut bytes)? != MAGIC {
            return Err(Error::BadAddress);
        }
        let theirs = u16::from_le_bytes(take(&mut bytes)?);
        if theirs != WIRE_VERSION {
            let ours = WIRE_VERSION;
            return Err(Error::Version { ours, theirs });
        }
        let name = u64::from_le_bytes(take(&mut bytes)?);
        let key = take(&mut bytes)?;
        let shm = ShmAddress {
            socket: u64::from_le_bytes(take(&mut bytes)?),
            key_location: u64::from_le_bytes(take(&mut bytes)?),
        };
        let host = u64::from_le_bytes(take(&mut bytes)?);
        let count = u16::from_le_bytes(take(&mut bytes)?);
        let [carries_frames, ports] = take(&mut bytes)?;
        let (count, ports) = (usize::from(count), usize::from(ports));
        let longest = count * INTERFACE_LEN + ports * PORT_LEN + MAX_LABEL;
        if count > MAX_INTERFACES || ports > MAX_PORTS || bytes.len() > longest {
            return Err(Error::BadAddress);
        }
        let interfaces = (0..count)
            .map(|_| Interface::decode(&mut bytes))
            .collect::<Result<_, _>>()?;
        let port = |_| {
            Ok(PortAddress {
                gid: take(&mut bytes)?,
                is_ethernet: take(&mut bytes)? != [0],
            })
        };
        let verbs = (0..ports).map(port).collect::<Result<_, Error>>()?;
        Ok(Self {
            name,
            verbs,
            label: String::from_utf8_lossy(bytes).into_owned(),
            key,
            shm: (shm.key_location != 0).then_some(shm),
            tcp: (count > 0).then_some(TcpAddress {
                host,
                carries_frames: carries_frames != 0,
                interfaces,
            }),
        })
    }

    /// An address that no real link can reach.
    #[cfg(any(test, fuzzing))]
    pub fn of_rank(rank: usize) -> Self {
        Self {
            name: rank as u64,
            label: format!("rank {rank}"),
            key: [rank as u8; 16],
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
        assert_eq!(Address::decode(&address.encode()), Ok(address));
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
