//! The lists by which a site keeps Open MPI's own TCP traffic off a network, read as btl/tcp reads them.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::pattern::Pattern;
use crate::syntax::tidy;

const INCLUDE: &str = "btl_tcp_if_include";
/// Open MPI's variables. The first that is set counts.
pub const BTL_TCP_LISTS: [&str; 2] = [INCLUDE, "btl_tcp_if_exclude"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BtlList {
    variable: &'static str,
    text: String,
    names: Vec<String>,
    subnets: Vec<IpNet>,
}

impl BtlList {
    /// `None` if it is empty. Like btl/tcp, it warns of an entry that it cannot read, and goes on.
    pub fn parse(variable: &'static str, text: &str, warnings: &mut Vec<String>) -> Option<Self> {
        let text = tidy(text);
        let (mut names, mut subnets) = (Vec::new(), Vec::new());
        let entries = text.split(',').map(str::trim);
        for entry in entries.filter(|entry| !entry.is_empty()) {
            match Pattern::parse(entry) {
                Some(Pattern::Subnet(subnet)) => subnets.push(subnet),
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
        let is_listed = |ip: IpAddr| self.subnets.iter().any(|subnet| subnet.contains(&ip));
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
mod tests;
