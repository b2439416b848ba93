//! Adapters and their ports.

use std::ffi::CStr;
use std::io;
use std::mem::zeroed;
use std::net::{IpAddr, Ipv6Addr};
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::Arc;

use rdma_sys::*;
use rucx_params::Config;

use super::library::{self, loaded};
use crate::address::{MAX_PORTS, PortAddress};

const LINK_LAYER_ETHERNET: u8 = 2;
const GRH_REQUIRED: u8 = 1;

/// An open adapter.
pub(super) struct Context(NonNull<ibv_context>);

// SAFETY: libibverbs may be called from any thread.
unsafe impl Send for Context {}
// SAFETY: likewise.
unsafe impl Sync for Context {}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: everything that was made from the context keeps it alive.
        unsafe { (loaded().ibv_close_device)(self.raw()) };
    }
}

/// What an adapter reports by itself.
pub(super) enum Event {
    PortChanged(u8),
    /// The adapter or one of its shared queues no longer works.
    Fatal,
}

/// A descriptor of the library's, made nonblocking.
///
/// # Safety
/// It must stay open for the lifetime.
pub(super) unsafe fn nonblocking<'a>(descriptor: i32) -> io::Result<BorrowedFd<'a>> {
    // SAFETY: as the caller promises.
    let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
    rustix::io::ioctl_fionbio(descriptor, true)?;
    Ok(descriptor)
}

impl Context {
    pub fn raw(&self) -> *mut ibv_context {
        self.0.as_ptr()
    }

    /// Readable when [`Context::next_event`] has something.
    pub fn events(&self) -> io::Result<BorrowedFd<'_>> {
        // SAFETY: the context keeps the descriptor open.
        unsafe { nonblocking((*self.raw()).async_fd) }
    }

    /// After [`Context::events`]. What concerns one queue pair also shows in its completions.
    pub fn next_event(&self) -> Option<Event> {
        use ibv_event_type::*;
        loop {
            let mut event = std::mem::MaybeUninit::<ibv_async_event>::zeroed();
            // SAFETY: the call fills the event, which is acknowledged once. Its kind is read as a
            // number, since a newer library has kinds that the enum lacks.
            let (kind, port) = unsafe {
                if (loaded().ibv_get_async_event)(self.raw(), event.as_mut_ptr()) != 0 {
                    return None;
                }
                let kind = (&raw const (*event.as_ptr()).event_type)
                    .cast::<u32>()
                    .read();
                let port = (*event.as_ptr()).element.port_num as u8;
                (loaded().ibv_ack_async_event)(event.as_mut_ptr());
                (kind, port)
            };
            let is_among =
                |kinds: &[ibv_event_type]| kinds.iter().any(|known| *known as u32 == kind);
            if is_among(&[IBV_EVENT_DEVICE_FATAL, IBV_EVENT_CQ_ERR, IBV_EVENT_SRQ_ERR]) {
                return Some(Event::Fatal);
            } else if is_among(&[
                IBV_EVENT_PORT_ERR,
                IBV_EVENT_PORT_ACTIVE,
                IBV_EVENT_LID_CHANGE,
                IBV_EVENT_GID_CHANGE,
            ]) {
                return Some(Event::PortChanged(port));
            }
        }
    }
}

/// What an adapter can do, as far as it matters here.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub completions: usize,
    pub shared_receives: usize,
    pub send_queue: usize,
    /// RDMA reads that it can have under way, and that it can serve, on one queue pair.
    pub reads: u8,
    pub region: u64,
}

/// How a port is reached at present.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Attachment {
    pub address: PortAddress,
    pub gid_index: u8,
    pub lid: u16,
    /// Whether packets need a global header even within the subnet.
    pub is_global: bool,
    pub mtu: u8,
    pub max_message: usize,
}

/// A port that was active and chosen at start-up.
pub(super) struct Found {
    pub context: Arc<Context>,
    pub device: String,
    pub number: u8,
    pub limits: Limits,
    pub attachment: Attachment,
    gid_index: Option<u8>,
}

/// The network device under a RoCE GID, and that GID's kind. Only sysfs has both in every release.
fn gid_attribute(device: &str, port: u8, attribute: &str, index: u8) -> Option<String> {
    let path = format!("/sys/class/infiniband/{device}/ports/{port}/gid_attrs/{attribute}/{index}");
    Some(std::fs::read_to_string(path).ok()?.trim().to_owned())
}

fn attach(
    context: &Context,
    device: &str,
    port: u8,
    gid_index: Option<u8>,
) -> Result<Attachment, String> {
    // SAFETY: all zeros is a valid description, which the call then fills.
    let attributes = unsafe {
        let mut attributes: ibv_port_attr = zeroed();
        ((loaded().ibv_query_port)(context.raw(), port, &mut attributes) == 0).then_some(attributes)
    };
    let attributes = attributes.filter(|port| port.state == ibv_port_state::IBV_PORT_ACTIVE);
    let attributes = attributes.ok_or_else(|| format!("port {device}:{port} is down"))?;
    let gid = |index: u8| {
        // SAFETY: all zeros is a valid GID, which the call then fills; both members are plain bytes.
        let gid = unsafe {
            let mut gid: ibv_gid = zeroed();
            ((loaded().ibv_query_gid)(context.raw(), port, index.into(), &mut gid) == 0)
                .then_some(gid.raw)
        };
        gid.filter(|gid| gid[8..] != [0; 8]).map(|gid| (index, gid))
    };
    let is_ethernet = attributes.link_layer == LINK_LAYER_ETHERNET;
    // Version 2 can be routed, and an IPv4 address is the likeliest to be what the peers use.
    let rank = |&(index, gid): &(u8, [u8; 16])| {
        let ip = Ipv6Addr::from(gid);
        let is_v2 =
            gid_attribute(device, port, "types", index).is_some_and(|kind| kind == "RoCE v2");
        (
            !is_v2,
            ip.to_ipv4_mapped().is_none(),
            ip.is_unicast_link_local(),
        )
    };
    let chosen = match gid_index {
        None if is_ethernet => (0..attributes.gid_tbl_len.min(32) as u8)
            .filter_map(gid)
            .min_by_key(rank),
        _ => gid(gid_index.unwrap_or(0)),
    };
    let (gid_index, gid) = chosen.ok_or_else(|| match gid_index {
        Some(index) => format!("port {device}:{port} has no GID at verbs_gid_index={index}"),
        None => format!("port {device}:{port} has no GID"),
    })?;
    Ok(Attachment {
        address: PortAddress { gid, is_ethernet },
        gid_index,
        lid: attributes.lid,
        is_global: is_ethernet || attributes.flags & GRH_REQUIRED != 0,
        mtu: attributes.active_mtu as u8,
        max_message: attributes.max_msg_sz as usize,
    })
}

impl Found {
    pub fn name(&self) -> String {
        format!("{}:{}", self.device, self.number)
    }

    /// Looks at the port again. The error says why it cannot be used now.
    pub fn query(&self) -> Result<Attachment, String> {
        attach(&self.context, &self.device, self.number, self.gid_index)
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

/// # Safety
/// `device` is an entry of a list that has not been freed.
unsafe fn open(device: *mut ibv_device) -> Result<(Context, String, ibv_device_attr), String> {
    // SAFETY: as the caller promises; a device's name ends with a zero, and all zeros is a valid
    // description, which the last call fills.
    unsafe {
        let name = CStr::from_ptr((*device).name.as_ptr())
            .to_string_lossy()
            .into_owned();
        // iWARP connects only through librdmacm.
        if (*device).transport_type != ibv_transport_type::IBV_TRANSPORT_IB {
            return Err(format!("{name} is neither InfiniBand nor RoCE"));
        }
        let context = NonNull::new((loaded().ibv_open_device)(device)).map(Context);
        let context =
            context.ok_or_else(|| format!("cannot open {name}: {}", io::Error::last_os_error()))?;
        let mut attributes: ibv_device_attr = zeroed();
        if (loaded().ibv_query_device)(context.raw(), &mut attributes) != 0
            || attributes.max_srq == 0
        {
            return Err(format!("{name} has no shared receive queues"));
        }
        Ok((context, name, attributes))
    }
}

/// The first ports that can be used. The error says why there are none.
pub(super) fn discover(config: &Config) -> Result<Vec<Found>, String> {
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
            .map(|index| open(*list.add(index)))
            .collect();
        if !list.is_null() {
            (library.ibv_free_device_list)(list);
        }
        devices
    };
    for device in devices {
        let Ok((context, device, attributes)) = device.map_err(|reason| reasons.push(reason))
        else {
            continue;
        };
        let limits = Limits {
            completions: attributes.max_cqe as usize,
            shared_receives: attributes.max_srq_wr as usize,
            send_queue: attributes.max_qp_wr as usize,
            reads: attributes
                .max_qp_rd_atom
                .min(attributes.max_qp_init_rd_atom)
                .min(16) as u8,
            region: attributes.max_mr_size,
        };
        let (context, gid_index) = (Arc::new(context), config.verbs_gid_index);
        for number in 1..=attributes.phys_port_cnt {
            let found = attach(&context, &device, number, gid_index).map(|attachment| Found {
                context: context.clone(),
                device: device.clone(),
                number,
                limits,
                attachment,
                gid_index,
            });
            match found {
                Ok(found) if found.is_chosen(config) => ports.push(found),
                Ok(found) => reasons.push(format!(
                    "devices={} leaves out {}",
                    config.devices,
                    found.name()
                )),
                Err(reason) => reasons.push(reason),
            }
        }
    }
    ports.sort_by_key(Found::name);
    ports.truncate(MAX_PORTS);
    match (ports.is_empty(), reasons.is_empty()) {
        (false, _) => Ok(ports),
        (true, true) => {
            Err("this host has no verbs device that libibverbs has a provider for".to_owned())
        }
        (true, false) => Err(reasons.join("; ")),
    }
}
