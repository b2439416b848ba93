//! Finding the ports to use.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::Arc;

use rucx_params::{Config, LinkKind};

use super::attachment::{Attachment, Wishes, attach, gid_attribute};
use super::device::{self, Context, Limits};
use super::library;
use super::route::ROUTE;
use crate::link::device::Resources;
use crate::link::{Device, DeviceKind};
use crate::types::address::MAX_PORTS;

/// A port that was active and chosen at start-up.
pub(super) struct Found {
    pub context: Arc<Context>,
    pub device: String,
    pub number: u8,
    pub limits: Limits,
    pub attachment: Attachment,
}

impl Found {
    pub fn name(&self) -> String {
        format!("{}:{}", self.device, self.number)
    }

    /// Looks at the port again. The error says why it cannot be used now.
    pub fn query(&self) -> Result<Attachment, String> {
        Ok(attach(
            &self.context,
            &self.device,
            self.number,
            self.attachment.wishes,
        )?
        .0)
    }

    /// The network device that carries a RoCE port.
    pub fn network_device(&self) -> Option<String> {
        gid_attribute(
            &self.device,
            self.number,
            "ndevs",
            self.attachment.gid_index,
        )
    }

    fn is_chosen(&self, config: &Config) -> bool {
        let names = [
            Some(self.name()),
            Some(self.device.clone()),
            self.network_device(),
        ];
        let names: Vec<_> = names.iter().flatten().map(String::as_str).collect();
        config.devices.allows(
            &names,
            IpAddr::from(self.attachment.address.gid).to_canonical(),
        )
    }
}

/// Takes ports with their rates. Lanes share a short transfer equally, so one with less than half
/// the best rate would only slow it, and is used only if the user has named it.
fn fastest<T>(mut ports: Vec<(T, u32)>, are_named: bool) -> Vec<T> {
    ports.sort_by_key(|&(_, rate)| Reverse(rate));
    let best = ports.first().map_or(0, |&(_, rate)| rate);
    ports.retain(|&(_, rate)| are_named || 2 * rate >= best);
    ports
        .into_iter()
        .take(MAX_PORTS)
        .map(|(port, _)| port)
        .collect()
}

/// Describes what [`discover`] finds.
pub fn query(config: &Config) -> Resources {
    let devices = discover(config)?.into_iter().map(|found| {
        let address = found.attachment.address;
        Device {
            name: found.name(),
            kind: match address.is_ethernet {
                true => DeviceKind::RoCE,
                false => DeviceKind::InfiniBand,
            },
            address: IpAddr::from(address.gid).to_canonical().to_string(),
        }
    });
    Ok((ROUTE, devices.collect()))
}

/// The error says why there are none.
pub(super) fn discover(config: &Config) -> Result<Vec<Found>, String> {
    if !config.tls.contains(LinkKind::Verbs) {
        return Err(format!("tls={} leaves out verbs", config.tls));
    }
    // Without this directory there is no device, and the library need not be loaded.
    if !std::path::Path::new("/sys/class/infiniband_verbs").exists() {
        return Err("this host has no verbs device".to_owned());
    }
    let library = library::load()?;
    let (mut count, mut ports, mut reasons) = (0, Vec::new(), Vec::new());
    // SAFETY: the list has `count` entries unless it is null, and is freed after their last use.
    let devices: Vec<_> = unsafe {
        let list = (library.ibv_get_device_list)(&mut count);
        let devices = (0..count as usize)
            .filter(|_| !list.is_null())
            .map(|index| device::open(*list.add(index)))
            .collect();
        if !list.is_null() {
            (library.ibv_free_device_list)(list);
        }
        devices
    };
    for device in devices {
        let Ok((context, device, limits)) = device.map_err(|reason| reasons.push(reason)) else {
            continue;
        };
        let context = Arc::new(context);
        for number in 1..=limits.ports {
            let attached = attach(&context, &device, number, Wishes::of(config));
            let Ok((attachment, rate)) = attached.map_err(|reason| reasons.push(reason)) else {
                continue;
            };
            let found = Found {
                context: context.clone(),
                device: device.clone(),
                number,
                limits,
                attachment,
            };
            if found.is_chosen(config) {
                ports.push((found, rate));
            } else {
                reasons.push(format!(
                    "devices={} leaves out {}",
                    config.devices,
                    found.name()
                ));
            }
        }
    }
    // Equal hosts then list their ports in the same order.
    ports.sort_by_key(|(found, _)| found.name());
    match (ports.is_empty(), reasons.is_empty()) {
        (false, _) => Ok(fastest(ports, config.devices.are_named())),
        (true, true) => {
            Err("this host has no verbs device that libibverbs has a provider for".to_owned())
        }
        (true, false) => Err(reasons.join("; ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_ports_are_used_only_if_they_are_named() {
        let ports = vec![
            ('a', 250),
            ('b', 2000),
            ('c', 1000),
            ('d', 2000),
            ('e', 100),
        ];
        assert_eq!(fastest(ports.clone(), false), ['b', 'd', 'c']);
        assert_eq!(fastest(ports, true), ['b', 'd', 'c', 'a']);
    }
}
