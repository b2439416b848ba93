//! The lists by which a site keeps Open MPI's own TCP traffic off a network, read as btl/tcp reads them.

use std::fmt;
use std::net::IpAddr;

use crate::devices::Pattern;
use crate::syntax::tidy;

const INCLUDE: &str = "btl_tcp_if_include";
/// Open MPI's variables. The first that is set counts.
pub const BTL_TCP_LISTS: [&str; 2] = [INCLUDE, "btl_tcp_if_exclude"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BtlList {
    variable: &'static str,
    text: String,
    names: Vec<String>,
    subnets: Vec<Pattern>,
}

impl BtlList {
    /// `None` if it is empty. Like btl/tcp, it warns of an entry that it cannot read, and goes on.
    pub fn parse(variable: &'static str, text: &str, warnings: &mut Vec<String>) -> Option<Self> {
        let text = tidy(text);
        let (mut names, mut subnets) = (Vec::new(), Vec::new());
        let entries = text.split(',').map(str::trim);
        for entry in entries.filter(|entry| !entry.is_empty()) {
            match Pattern::parse(entry) {
                Some(subnet @ Pattern::Subnet(..)) => subnets.push(subnet),
                Some(_) if !entry.contains(['*', '?', '[']) => names.push(entry.to_owned()),
                _ => warnings.push(format!(
                    "{entry:?} in {variable} is ignored; valid entries: names (eth0) and CIDR subnets (10.0.0.0/8), with commas between"
                )),
            }
        }
        (!text.is_empty()).then(|| Self {
            variable,
            text: text.to_owned(),
            names,
            subnets,
        })
    }

    /// Loopback leaves no host, and nearly every list of exclusions has it, since btl/tcp needs that.
    pub fn allows(&self, name: &str, ip: IpAddr, host: &[(&str, IpAddr)]) -> bool {
        let is_listed = |ip| self.subnets.iter().any(|subnet| subnet.matches(&[], ip));
        if ip.is_loopback() {
            true
        } else if self.variable == INCLUDE {
            self.names.iter().any(|listed| listed == name) || is_listed(ip)
        } else {
            // To btl/tcp an excluded name is a prefix, and a subnet stands for the devices in it.
            !self.names.iter().any(|listed| name.starts_with(listed))
                && !(host.iter()).any(|&(device, ip)| device == name && is_listed(ip))
        }
    }
}

impl fmt::Display for BtlList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.variable, self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Resolved, resolve};

    const HOST: [(&str, &str); 6] = [
        ("lo", "127.0.0.1"),
        ("eth1", "10.1.0.5"),
        ("eth1", "fd01::5"),
        ("eth10", "10.10.0.5"),
        ("ib0", "192.168.0.5"),
        ("docker0", "172.17.0.1"),
    ];

    fn resolved(lists: [&str; 2], environment: &[(&str, &str)]) -> Resolved {
        let environment = Vec::from_iter(environment.iter().map(|&(a, b)| (a.into(), b.into())));
        let mut resolved = resolve(&|_| None, &environment).unwrap();
        resolved.follow_btl_tcp(|name| Some(lists[usize::from(name != INCLUDE)].to_owned()));
        resolved
    }

    fn chosen(resolved: &Resolved) -> String {
        let host = HOST.map(|(name, ip)| (name, ip.parse().unwrap()));
        let allowed = |&&(name, ip): &&_| resolved.config.devices.allows_tcp(name, ip, &host);
        Vec::from_iter(host.iter().filter(allowed).map(|(name, _)| *name)).join(" ")
    }

    #[test]
    fn the_lists_choose_as_they_do_for_btl_tcp() {
        for (lists, expected) in [
            (["", ""], "lo eth1 eth1 eth10 ib0 docker0"),
            (["eth1", ""], "lo eth1 eth1"),
            ([" 'ib0, 10.1.0.0/16,' # fast\r", ""], "lo eth1 ib0"),
            (["absent0", ""], "lo"),
            (["ib0", "ib0"], "lo ib0"),
            (["", "lo,docker,eth1"], "lo ib0"),
            (["", "127.0.0.1/8,10.1.2.3/16"], "lo eth10 ib0 docker0"),
        ] {
            let resolved = resolved(lists, &[]);
            assert_eq!(chosen(&resolved), expected, "{lists:?}");
            assert!(resolved.warnings.is_empty());
            let devices = resolved.config.devices;
            assert!(devices.allows(&["mlx5_0:1"], [10, 1, 0, 5].into()) && !devices.are_named());
        }
    }

    #[test]
    fn a_choice_of_devices_overrides_them() {
        for variable in ["RUCX_DEVICES", "UCX_NET_DEVICES"] {
            let chosen = |value| chosen(&resolved(["eth1", ""], &[(variable, value)]));
            assert_eq!(chosen("ib0"), "ib0");
            assert_eq!(chosen("all").split(' ').count(), HOST.len());
        }
    }

    #[test]
    fn an_entry_that_cannot_be_read_is_named() {
        for entry in [
            "10.1.0/16",
            "10.1.0.0/33",
            "eth1 eth10",
            "eth1;eth10",
            "eth*",
            "^eth1",
        ] {
            let resolved = resolved([&format!("ib0,{entry}"), ""], &[]);
            assert_eq!(chosen(&resolved), "lo ib0");
            assert!(matches!(&resolved.warnings[..], [only] if only.contains(entry)));
        }
    }
}
