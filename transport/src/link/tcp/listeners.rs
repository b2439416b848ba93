//! The sockets at which peers call. Their ports are reserved at the start, so that they can be
//! published, but only loopback listens until a peer elsewhere is known.
//!
//! The kernel ignores calls while a backlog is full, just as a dead host or a firewall does. So a second
//! socket listens beside each, with a backlog of its own that never fills, and gets the probes by which
//! callers tell the two apart. It has the same address and port, and so meets the same firewall rules.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::time::Duration;

use rustix::io::Errno;

use super::interfaces::Local;
use super::poller::{Poller, Source};
use super::shortage::is_shortage;
use super::socket;
use crate::sys::{Socket, random};
use crate::types::address::Interface;
use crate::types::error::Error;

/// With more addresses beyond loopback, one socket serves all of a family.
const MAX_SEPARATE: usize = 8;
/// How long a mute connection costs no descriptor and no place in the backlog.
const CALL_DEFERRAL: Duration = Duration::from_secs(3);
/// A probe is mute, and is reset long before this.
const PROBE_DEFERRAL: Duration = Duration::from_secs(3600);

struct Listener {
    socket: Socket,
    address: SocketAddr,
    is_listening: bool,
    /// It only has to exist. Without it, as on kernels that cannot divert, a full backlog goes
    /// unrecognised.
    for_probes: Option<Result<Socket, Errno>>,
}

#[derive(Default)]
pub(super) struct Listeners {
    sockets: Vec<Listener>,
    /// Each with its device's name. Loopback comes first, if at all.
    published: Vec<(Interface, String)>,
    /// Gives its descriptor to a connection when there is no other. Otherwise a caller without the key,
    /// or one that has given up, would stay in the backlog and pass for a peer that cannot be served.
    spare: Option<Socket>,
}

fn failed(cause: Errno) -> Error {
    Error::system("listen for TCP peers", cause)
}

/// `None` if the address is still being probed, or its family is switched off.
fn reserve(ip: IpAddr, ports: &RangeInclusive<u16>, seed: u16) -> Result<Option<Socket>, Error> {
    let (first, last) = (*ports.start(), *ports.end());
    // Ranks that all began at the first port would collide all the way up.
    let count = usize::from(last - first) + 1;
    let mut tries = (0..count)
        .map(|step| first + ((usize::from(seed) + step) % count) as u16)
        .map(|port| socket::reserve(SocketAddr::new(ip, port)));
    let outcome = tries.find(|outcome| !matches!(outcome, Err(Errno::ADDRINUSE)));
    match outcome.unwrap_or(Err(Errno::ADDRINUSE)) {
        Ok(socket) => Ok(Some(socket)),
        Err(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT) => Ok(None),
        Err(cause @ (Errno::ADDRINUSE | Errno::ACCESS)) => {
            let range = match first {
                0 => "net.ipv4.ip_local_port_range".to_owned(),
                _ => format!("tcp_port_range={first}-{last}"),
            };
            Err(Error::System {
                action: "listen for TCP peers",
                cause: format!(
                    "no port of {range} can be had on {ip}, where each rank needs one: {}",
                    std::io::Error::from(cause)
                ),
            })
        }
        Err(cause) => Err(failed(cause)),
    }
}

fn wildcard(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    }
}

impl Listener {
    fn listen(&mut self) -> Result<(), Errno> {
        socket::listen(&self.socket, CALL_DEFERRAL)?;
        self.is_listening = true;
        self.listen_for_probes();
        Ok(())
    }

    fn listen_for_probes(&mut self) {
        let second = socket::divert_probes(&self.socket, self.address.is_ipv4())
            .and_then(|()| socket::share_port(self.address))
            .and_then(|second| socket::listen(&second, PROBE_DEFERRAL).map(|()| second));
        self.for_probes = Some(second);
    }
}

impl Listeners {
    /// Reserves a port on each usable address of `chosen`, except that one on loopback is enough.
    pub fn reserve(chosen: Vec<Local>, ports: &RangeInclusive<u16>) -> Result<Self, Error> {
        let (mut own, seed) = (Self::default(), u16::from_ne_bytes(random()?));
        let (loopbacks, others): (Vec<_>, Vec<_>) =
            chosen.into_iter().partition(|local| local.ip.is_loopback());
        let shares_sockets = others.len() > MAX_SEPARATE;
        for local in others {
            let ip = match shares_sockets {
                true => wildcard(local.ip),
                false => local.ip,
            };
            let port = match own.port_at(ip) {
                None => own.add(reserve(ip, ports, seed)?)?,
                known => known,
            };
            own.published
                .extend(port.map(|port| (local.publish(port), local.device)));
        }
        for local in loopbacks {
            let socket = match own.port_at(wildcard(local.ip)) {
                Some(port) => socket::share_port(SocketAddr::new(local.ip, port)).ok(),
                None => reserve(local.ip, ports, seed)?,
            };
            if let Some(port) = own.add(socket)? {
                own.published.insert(0, (local.publish(port), local.device));
                break;
            }
        }
        Ok(own)
    }

    fn port_at(&self, ip: IpAddr) -> Option<u16> {
        let mut addresses = self.sockets.iter().map(|listener| listener.address);
        Some(addresses.find(|address| address.ip() == ip)?.port())
    }

    /// Returns its port.
    fn add(&mut self, socket: Option<Socket>) -> Result<Option<u16>, Error> {
        let Some(socket) = socket else {
            return Ok(None);
        };
        let address = socket::local_address(&socket).map_err(failed)?;
        self.sockets.push(Listener {
            socket,
            address,
            is_listening: false,
            for_probes: None,
        });
        Ok(Some(address.port()))
    }

    pub fn listen(&mut self, poller: &Poller, is_wanted: fn(&IpAddr) -> bool) -> Result<(), Error> {
        for (listener, index) in self.sockets.iter_mut().zip(0..) {
            if !listener.is_listening && is_wanted(&listener.address.ip()) {
                listener.listen().map_err(failed)?;
                (poller.watch(&listener.socket, Source::Listener(index))).map_err(failed)?;
            }
        }
        self.restore_spare();
        Ok(())
    }

    pub fn restore_spare(&mut self) {
        self.spare = self.spare.take().or_else(|| socket::placeholder().ok());
    }

    /// Makes those that a shortage has prevented.
    pub fn restore_probe_listeners(&mut self) {
        for listener in &mut self.sockets {
            if matches!(listener.for_probes, Some(Err(cause)) if is_shortage(cause)) {
                listener.listen_for_probes();
            }
        }
    }

    pub fn release_spare(&mut self) {
        self.spare = None;
    }

    pub fn has_closed_ports(&self) -> bool {
        self.sockets.iter().any(|listener| !listener.is_listening)
    }

    pub fn interfaces(&self) -> impl Iterator<Item = Interface> {
        self.published.iter().map(|(interface, _)| *interface)
    }

    /// The name of the device, if the address is published.
    pub fn device(&self, ip: IpAddr) -> Option<&str> {
        let mut all = self.published.iter();
        Some(&all.find(|(interface, _)| interface.ip == ip)?.1)
    }

    /// The next connection, and the address that it has dialled. A socket that serves a whole family
    /// also gets calls to addresses that were not chosen, which are reset unread.
    pub fn accept(&self, index: u8) -> Result<(Socket, SocketAddr), Errno> {
        let socket = socket::accept(&self.sockets[usize::from(index)].socket)?;
        let dialled = socket::local_address(&socket)?;
        if self.device(dialled.ip()).is_none() {
            socket::abandon(&socket);
            return Err(Errno::CONNABORTED);
        }
        Ok((socket, dialled))
    }
}
