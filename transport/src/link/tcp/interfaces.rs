//! This host's addresses, and listening on the chosen ones.

use std::hash::{BuildHasher, BuildHasherDefault};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use rucx_params::Config;
use rustc_hash::FxHasher;
use rustix::io::Errno;

use super::socket;
use crate::address::{Interface, MAX_INTERFACES};
use crate::error::Error;
use crate::link::{Device, DeviceKind};
use crate::system::Socket;

pub(super) struct Listener {
    pub socket: Socket,
    pub interface: Interface,
    pub device: String,
}

/// Lower is better, should there be more addresses than can be published.
fn rank(found: &if_addrs::Interface) -> (DeviceKind, bool) {
    let has_hardware = || {
        std::path::Path::new("/sys/class/net")
            .join(&found.name)
            .join("device")
            .exists()
    };
    let class = match found {
        _ if found.is_loopback() => DeviceKind::Loopback,
        _ if has_hardware() => DeviceKind::Hardware,
        _ if found.is_oper_up() => DeviceKind::Virtual,
        _ => DeviceKind::Down,
    };
    (class, found.ip().is_ipv6())
}

fn listen(ip: IpAddr, ports: &RangeInclusive<u16>, seed: u16) -> Result<(Socket, u16), Errno> {
    // Ranks that all began at the first port would collide all the way up.
    let count = usize::from(ports.end() - ports.start()) + 1;
    for step in 0..count {
        let port = ports.start() + ((usize::from(seed) + step) % count) as u16;
        match socket::listen(SocketAddr::new(ip, port)) {
            Err(Errno::ADDRINUSE) => {}
            other => return other,
        }
    }
    Err(Errno::ADDRINUSE)
}

fn prefix(found: &if_addrs::Interface) -> u8 {
    match &found.addr {
        if_addrs::IfAddr::V4(address) => address.prefixlen,
        if_addrs::IfAddr::V6(address) => address.prefixlen,
    }
}

/// The best come first.
fn chosen(is_chosen: impl Fn(&str, IpAddr) -> bool) -> Result<Vec<if_addrs::Interface>, Error> {
    let mut all = if_addrs::get_if_addrs()
        .map_err(|cause| Error::system("list the network devices", cause))?;
    // A link-local IPv6 address means nothing without its device, which the peer cannot know.
    all.retain(|found| {
        is_chosen(&found.name, found.ip()) && !(found.ip().is_ipv6() && found.is_link_local())
    });
    all.sort_by_cached_key(rank);
    Ok(all)
}

/// The addresses on which [`listen_on_devices`] would listen.
pub(super) fn describe(is_chosen: impl Fn(&str, IpAddr) -> bool) -> Result<Vec<Device>, Error> {
    let published = chosen(is_chosen)?.into_iter().take(MAX_INTERFACES);
    let devices = published.map(|found| Device {
        kind: rank(&found).0,
        address: format!("{}/{}", found.ip(), prefix(&found)),
        name: found.name,
    });
    Ok(devices.collect())
}

/// Empty if no device is chosen and usable.
pub(super) fn listen_on_devices(
    config: &Config,
    seed: u16,
    is_chosen: impl Fn(&str, IpAddr) -> bool,
) -> Result<Vec<Listener>, Error> {
    let mut listeners = Vec::new();
    for found in chosen(is_chosen)? {
        let (ip, ports) = (found.ip(), &config.tcp_port_range);
        let (socket, port) = match listen(ip, ports, seed) {
            Ok(listening) => listening,
            // The address is still being probed, or its family is switched off.
            Err(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT) => continue,
            Err(cause @ (Errno::ADDRINUSE | Errno::ACCESS)) if *ports.start() != 0 => {
                let (first, last) = (ports.start(), ports.end());
                return Err(Error::System {
                    action: "listen for TCP peers",
                    cause: format!(
                        "no port of tcp_port_range={first}-{last} can be had on {ip}, where each rank needs one: {}",
                        std::io::Error::from(cause)
                    ),
                });
            }
            Err(cause) => return Err(Error::system("listen for TCP peers", cause)),
        };
        // An alias such as eth0:1 is no further wire.
        let wire = found.name.split(':').next().unwrap_or_default();
        let device = BuildHasherDefault::<FxHasher>::default().hash_one(wire) as u32;
        listeners.push(Listener {
            socket,
            interface: Interface {
                ip,
                prefix: prefix(&found),
                port,
                device,
            },
            device: found.name,
        });
        if listeners.len() == MAX_INTERFACES {
            break;
        }
    }
    Ok(listeners)
}
