//! The choice of network devices.

use std::fmt;
use std::net::IpAddr;

use crate::btl_tcp::BtlList;
use crate::pattern::Pattern;
use crate::syntax::{List, Syntax};

/// The network devices that a job allows. It displays as the parameter would be typed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Devices {
    excludes: bool,
    patterns: Vec<Pattern>,
    /// It narrows TCP's choice where the parameter is unset.
    pub(crate) btl_list: Option<BtlList>,
}

impl Devices {
    /// Whether the address `ip` may carry messages, on a device that goes by any of `names`.
    pub fn allows(&self, names: &[&str], ip: IpAddr) -> bool {
        self.patterns
            .iter()
            .any(|pattern| pattern.matches(names, ip))
            != self.excludes
    }

    /// Whether TCP may use the address `ip` of the device `name`. `host` has every address of every device.
    pub fn allows_tcp(&self, name: &str, ip: IpAddr, host: &[(&str, IpAddr)]) -> bool {
        self.allows(&[name], ip)
            && (self.btl_list.as_ref()).is_none_or(|list| list.allows(name, ip, host))
    }

    /// Whether `btl_tcp_if_include` or `btl_tcp_if_exclude` chooses TCP's devices.
    pub fn follows_btl_tcp(&self) -> bool {
        self.btl_list.is_some()
    }

    /// What chooses TCP's devices, as `NAME=VALUE`.
    pub fn tcp_setting(&self) -> String {
        (self.btl_list.as_ref()).map_or_else(|| format!("devices={self}"), BtlList::to_string)
    }

    /// Whether the user has listed the devices to use, rather than none or those to avoid.
    pub fn are_named(&self) -> bool {
        !self.excludes && !self.patterns.contains(&Pattern::All)
    }
}

impl fmt::Display for Devices {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lead = if self.excludes { "^" } else { "" };
        for pattern in &self.patterns {
            match pattern {
                Pattern::All => write!(f, "{lead}all")?,
                Pattern::Name(name) => write!(f, "{lead}{name}")?,
                Pattern::Subnet(subnet) => write!(f, "{lead}{subnet}")?,
            }
            lead = ",";
        }
        Ok(())
    }
}

pub(crate) struct DeviceList;

impl Syntax for DeviceList {
    type Value = Devices;

    fn parse(&self, text: &str) -> Option<Devices> {
        let List { excludes, items } = List::parse(text)?;
        let patterns = items
            .into_iter()
            .map(Pattern::parse)
            .collect::<Option<_>>()?;
        Some(Devices {
            excludes,
            patterns,
            btl_list: None,
        })
    }

    fn valid(&self) -> String {
        "all, or a comma-separated list of names (eth0, mlx5_0:1), globs (ib*) and CIDR subnets \
         (10.0.0.0/8); a leading ^ excludes the list"
            .into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_globs_and_subnets_are_accepted() {
        for (text, expected) in [
            ("ALL", "all"),
            ("lo, mlx5_0:1, enP2p1s0.100", "lo,mlx5_0:1,enP2p1s0.100"),
            ("^docker*,veth?,ib[0-3]", "^docker*,veth?,ib[0-3]"),
            (
                "10.0.0.0/8,fd00::/64,127.0.0.1",
                "10.0.0.0/8,fd00::/64,127.0.0.1/32",
            ),
        ] {
            assert_eq!(
                DeviceList.parse(text).unwrap().to_string(),
                expected,
                "{text}"
            );
        }
    }

    #[test]
    fn a_device_is_chosen_by_its_name_or_its_address() {
        let allows = |text, name, ip: &str| {
            DeviceList
                .parse(text)
                .unwrap()
                .allows(&[name], ip.parse().unwrap())
        };
        for text in [
            "all",
            "lo, ib0",
            "ib*",
            "ib[0-3]",
            "10.1.0.0/16",
            "10.1.2.3",
            "^eth?",
            "^fd00::/8",
        ] {
            assert!(allows(text, "ib0", "10.1.2.3"), "{text}");
        }
        for text in ["ib", "ib[!0]", "10.1.0.0/23", "::/0", "^ib*", "^10.0.0.0/8"] {
            assert!(!allows(text, "ib0", "10.1.2.3"), "{text}");
        }
        assert!(allows("fd00::/64", "ib0", "fd00::7"));
    }

    #[test]
    fn malformed_devices_are_refused() {
        let subnets = [
            "10.0.0.0/33",
            "::1/129",
            "10.0.0/8",
            "10.0.0.256",
            "10.0.0.0/",
            "lo/8",
        ];
        let names = [
            "eth0 eth1",
            "eth0;eth1",
            "ib[0",
            "ib0]",
            "ib[]",
            "lo,^eth0",
            "^",
        ];
        for text in subnets.into_iter().chain(names) {
            assert_eq!(DeviceList.parse(text), None, "{text}");
        }
    }
}
