//! This host, and its addresses.

use std::hash::{BuildHasher, BuildHasherDefault};
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;

use rustc_hash::FxHasher;

use crate::link::{Device, DeviceKind};
use crate::sys::random;
use crate::types::address::{Interface, MAX_INTERFACES};
use crate::types::error::Error;

/// An address of one of this host's devices.
#[derive(Clone)]
pub(super) struct Local {
    pub device: String,
    pub ip: IpAddr,
    prefix: u8,
    kind: DeviceKind,
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<FxHasher>::default().hash_one(value)
}

fn kind(found: &if_addrs::Interface) -> DeviceKind {
    let has_hardware = || {
        std::path::Path::new("/sys/class/net")
            .join(&found.name)
            .join("device")
            .exists()
    };
    match found {
        _ if found.is_loopback() => DeviceKind::Loopback,
        _ if has_hardware() => DeviceKind::Hardware,
        _ if found.is_oper_up() => DeviceKind::Virtual,
        _ => DeviceKind::Down,
    }
}

/// Loopback comes first, and then those that most likely lead to other hosts.
pub(super) fn list() -> Result<Vec<Local>, Error> {
    let all = if_addrs::get_if_addrs()
        .map_err(|cause| Error::system("list the network devices", cause))?;
    // Every link has the same link-local subnet, so such an address means nothing without its device,
    // which the peer cannot know. It often leads to a management controller.
    let usable = all.into_iter().filter(|found| !found.is_link_local());
    let mut all = Vec::from_iter(usable.map(|found| Local {
        ip: found.ip(),
        prefix: match &found.addr {
            if_addrs::IfAddr::V4(address) => address.prefixlen,
            if_addrs::IfAddr::V6(address) => address.prefixlen,
        },
        kind: kind(&found),
        device: found.name,
    }));
    all.sort_by_key(|local| (local.kind, local.ip.is_ipv6()));
    Ok(all)
}

/// Leaves room for loopback to be added.
pub(super) fn choose(all: &[Local], is_chosen: impl Fn(&Local) -> bool) -> Vec<Local> {
    let chosen = all.iter().filter(|local| is_chosen(local));
    chosen.take(MAX_INTERFACES - 1).cloned().collect()
}

/// A number common to all processes that share a loopback device and a host's name. Without `/proc` it is
/// random, and every peer counts as being elsewhere.
pub(super) fn host() -> Result<u64, Error> {
    let known = || {
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok()?;
        let namespace = std::fs::metadata("/proc/thread-self/ns/net").ok()?.ino();
        Some(hash((boot, namespace, rustix::system::uname().nodename())))
    };
    known().map_or_else(|| random().map(u64::from_ne_bytes), Ok)
}

impl Local {
    pub fn describe(self) -> Device {
        Device {
            kind: self.kind,
            address: format!("{}/{}", self.ip, self.prefix),
            name: self.device,
        }
    }

    pub fn publish(&self, port: u16) -> Interface {
        // An alias such as eth0:1 is no further wire.
        let wire = self.device.split(':').next().unwrap_or_default();
        Interface {
            ip: self.ip,
            prefix: self.prefix,
            port,
            device: hash(wire) as u32,
        }
    }
}
