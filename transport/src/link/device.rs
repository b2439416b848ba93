//! The devices that a link would use.

use std::fmt;

use super::lane::Route;

/// An address of a network device, or a verbs port.
#[derive(Clone, Debug)]
pub struct Device {
    /// As the `devices` parameter takes it.
    pub name: String,
    pub kind: DeviceKind,
    /// An IP address with its prefix length, or a GID.
    pub address: String,
}

/// Of network devices, the earlier kinds are preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceKind {
    Loopback,
    Hardware,
    Virtual,
    /// A virtual device that is not up.
    Down,
    InfiniBand,
    RoCE,
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Loopback => "loopback",
            Self::Hardware => "hardware",
            Self::Virtual => "virtual",
            Self::Down => "down",
            Self::InfiniBand => "infiniband",
            Self::RoCE => "roce",
        })
    }
}

/// The route to a first peer and the link's devices, or why there would be none.
pub(crate) type Resources = Result<(Route, Vec<Device>), String>;
