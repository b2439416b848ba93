//! A reliable-connected queue pair.

use std::ffi::c_int;
use std::io;
use std::mem::zeroed;
use std::ptr::null_mut;
use std::sync::Arc;
use std::time::Duration;

use rdma_sys::*;
use smallvec::SmallVec;

use super::attachment::Attachment;
use super::library::loaded;
use super::objects::{Owned, Queues, Span, succeeded};

/// A device cannot be asked how much it sends in line, so these are tried in turn.
const INLINE_SIZES: [u32; 3] = [188, 60, 0];
/// Seven would mean for ever on Soft-RoCE.
const RETRIES: u8 = 6;
/// By the specification this means for ever: a receiver without buffers only delays its senders.
const ENDLESS_RNR_RETRIES: u8 = 7;
/// 0.64 ms.
const RNR_DELAY: u8 = 12;

/// The wait before each try, 4.096 µs times two to this power, is also what every lost packet costs.
/// It lies between 67 ms and 4.3 s.
const TIMEOUT_CODES: std::ops::RangeInclusive<u8> = 14..=20;

/// What one end tells the other of its queue pair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct QpInfo {
    pub number: u32,
    pub first_packet: u32,
    pub gid: [u8; 16],
    pub lid: u16,
    pub is_global: bool,
    pub mtu: u8,
    pub reads: u8,
    pub max_message: u32,
}

#[derive(Clone, Copy)]
pub(super) enum Action {
    Send { immediate: u32 },
    Write { address: u64, key: u32 },
    Read { address: u64, key: u32 },
}

#[derive(Clone, Copy)]
pub(super) struct Work {
    pub id: u64,
    pub action: Action,
    pub local: Option<Span>,
    /// The bytes are copied during the post.
    pub is_inline: bool,
    pub is_signalled: bool,
}

pub(super) struct QueuePair {
    qp: Owned<ibv_qp>,
    pub number: u32,
    pub max_inline: usize,
    _queues: Arc<Queues>,
}

/// The code for which all tries together take at least `patience`, or else the longest. A patience of
/// zero is endless, but a code of zero would turn off resending.
fn timeout_code(patience: Duration) -> u8 {
    let total = |code: u8| Duration::from_nanos(4096 << code) * (u32::from(RETRIES) + 1);
    let suffices = |&code: &u8| !patience.is_zero() && total(code) >= patience;
    TIMEOUT_CODES
        .into_iter()
        .find(suffices)
        .unwrap_or(*TIMEOUT_CODES.end())
}

/// How packets find the other port. On InfiniBand it must be in the same subnet, since only the
/// subnet manager knows the routers.
fn route(port: u8, own: &Attachment, theirs: &QpInfo) -> ibv_ah_attr {
    ibv_ah_attr {
        grh: ibv_global_route {
            dgid: ibv_gid { raw: theirs.gid },
            flow_label: 0,
            sgid_index: own.gid_index,
            hop_limit: 64,
            traffic_class: own.wishes.traffic_class,
        },
        dlid: theirs.lid,
        sl: own.wishes.service_level,
        src_path_bits: 0,
        static_rate: 0,
        is_global: (own.is_global || theirs.is_global).into(),
        port_num: port,
    }
}

impl QueuePair {
    pub fn new(
        queues: &Arc<Queues>,
        (port, attachment): (u8, &Attachment),
        depth: usize,
    ) -> io::Result<Self> {
        let create = |max_inline_data| {
            let cap = ibv_qp_cap {
                max_send_wr: depth as u32,
                max_recv_wr: 0,
                max_send_sge: 1,
                max_recv_sge: 0,
                max_inline_data,
            };
            let mut attributes = ibv_qp_init_attr {
                qp_context: null_mut(),
                send_cq: queues.cq.raw(),
                recv_cq: queues.cq.raw(),
                srq: queues.srq.raw(),
                cap,
                qp_type: ibv_qp_type::IBV_QPT_RC,
                sq_sig_all: 0,
            };
            // SAFETY: the queue pair keeps the queues, and is destroyed before them.
            unsafe {
                let qp = Owned::new(
                    (loaded().ibv_create_qp)(queues.domain.pd.raw(), &mut attributes),
                    loaded().ibv_destroy_qp,
                )?;
                Ok(Self {
                    number: (*qp.raw()).qp_num,
                    qp,
                    max_inline: max_inline_data as usize,
                    _queues: queues.clone(),
                })
            }
        };
        let pair = INLINE_SIZES[1..]
            .iter()
            .fold(create(INLINE_SIZES[0]), |made: io::Result<_>, &size| {
                made.or_else(|_| create(size))
            })?;
        use ibv_qp_attr_mask as mask;
        pair.enter(
            ibv_qp_state::IBV_QPS_INIT,
            mask::IBV_QP_PKEY_INDEX | mask::IBV_QP_PORT | mask::IBV_QP_ACCESS_FLAGS,
            |attributes| {
                (attributes.port_num, attributes.pkey_index) = (port, attachment.pkey_index);
                attributes.qp_access_flags = (ibv_access_flags::IBV_ACCESS_REMOTE_READ
                    | ibv_access_flags::IBV_ACCESS_REMOTE_WRITE)
                    .0;
            },
        )?;
        Ok(pair)
    }

    fn enter(
        &self,
        state: ibv_qp_state::Type,
        mask: ibv_qp_attr_mask,
        fill: impl FnOnce(&mut ibv_qp_attr),
    ) -> io::Result<()> {
        // SAFETY: all zeros is a valid description.
        let mut attributes = ibv_qp_attr {
            qp_state: state,
            ..unsafe { zeroed() }
        };
        fill(&mut attributes);
        let mask = (mask | ibv_qp_attr_mask::IBV_QP_STATE).0 as c_int;
        // SAFETY: the queue pair is live.
        succeeded(unsafe { (loaded().ibv_modify_qp)(self.qp.raw(), &mut attributes, mask) })
    }

    /// A request that the other adapter ignores for `patience` fails.
    pub fn connect(
        &self,
        (port, attachment): (u8, &Attachment),
        own: &QpInfo,
        theirs: &QpInfo,
        patience: Duration,
    ) -> io::Result<()> {
        use ibv_qp_attr_mask as mask;
        let reads = own.reads.min(theirs.reads);
        let receiving = mask::IBV_QP_AV
            | mask::IBV_QP_PATH_MTU
            | mask::IBV_QP_DEST_QPN
            | mask::IBV_QP_RQ_PSN
            | mask::IBV_QP_MAX_DEST_RD_ATOMIC
            | mask::IBV_QP_MIN_RNR_TIMER;
        self.enter(ibv_qp_state::IBV_QPS_RTR, receiving, |attributes| {
            attributes.ah_attr = route(port, attachment, theirs);
            attributes.path_mtu = own.mtu.min(theirs.mtu).into();
            (attributes.dest_qp_num, attributes.rq_psn) = (theirs.number, theirs.first_packet);
            (attributes.max_dest_rd_atomic, attributes.min_rnr_timer) = (reads, RNR_DELAY);
        })?;
        let sending = mask::IBV_QP_TIMEOUT
            | mask::IBV_QP_RETRY_CNT
            | mask::IBV_QP_RNR_RETRY
            | mask::IBV_QP_SQ_PSN
            | mask::IBV_QP_MAX_QP_RD_ATOMIC;
        self.enter(ibv_qp_state::IBV_QPS_RTS, sending, |attributes| {
            attributes.timeout = timeout_code(patience);
            (attributes.retry_cnt, attributes.rnr_retry) = (RETRIES, ENDLESS_RNR_RETRIES);
            (attributes.sq_psn, attributes.max_rd_atomic) = (own.first_packet, reads);
        })
    }

    /// Has the adapter give back the receive buffers that it has taken for this queue pair.
    pub fn stop(&self) {
        // It may be in that state already.
        let _ = self.enter(ibv_qp_state::IBV_QPS_ERR, ibv_qp_attr_mask(0), |_| {});
    }

    /// Posts all the work with one call.
    ///
    /// # Safety
    /// Unless it goes in line, each span must stay registered, and fit for its action, until a
    /// completion of this or later work has come or the queue pair is dropped.
    pub unsafe fn post(&self, batch: &[Work]) -> io::Result<()> {
        let nothing = ibv_sge {
            addr: 0,
            length: 0,
            lkey: 0,
        };
        let mut entries: SmallVec<[_; 4]> = batch
            .iter()
            .map(|work| work.local.map_or(nothing, Span::entry))
            .collect();
        // SAFETY: all zeros is a valid request.
        let mut requests: SmallVec<[ibv_send_wr; 4]> =
            batch.iter().map(|_| unsafe { zeroed() }).collect();
        let (entries, requests, mut next) =
            (entries.as_mut_ptr(), requests.as_mut_ptr(), null_mut());
        for (index, work) in batch.iter().enumerate().rev() {
            // SAFETY: both vectors have that index, and stay in place until the call below returns.
            let (request, entry) = unsafe { (&mut *requests.add(index), entries.add(index)) };
            (request.wr_id, request.next) = (work.id, next);
            // An entry of no bytes would stand for 2 GiB on some adapters.
            (request.sg_list, request.num_sge) = (entry, work.local.is_some().into());
            let flag = |is_set, flag: ibv_send_flags| if is_set { flag.0 } else { 0 };
            request.send_flags = flag(work.is_inline, ibv_send_flags::IBV_SEND_INLINE)
                | flag(work.is_signalled, ibv_send_flags::IBV_SEND_SIGNALED);
            request.opcode = match work.action {
                Action::Send { immediate } => {
                    request.imm_data_invalidated_rkey_union.imm_data = immediate.to_be();
                    ibv_wr_opcode::IBV_WR_SEND_WITH_IMM
                }
                Action::Write { .. } => ibv_wr_opcode::IBV_WR_RDMA_WRITE,
                Action::Read { .. } => ibv_wr_opcode::IBV_WR_RDMA_READ,
            };
            if let Action::Write { address, key } | Action::Read { address, key } = work.action {
                request.wr.rdma = rdma_t {
                    remote_addr: address,
                    rkey: key,
                };
            }
            next = request;
        }
        if next.is_null() {
            return Ok(());
        }
        // SAFETY: the list is well formed, and the caller vouches for the memory.
        succeeded(unsafe { ibv_post_send(self.qp.raw(), next, &mut null_mut()) })
    }
}

#[cfg(test)]
mod tests {
    use super::super::attachment::Wishes;
    use super::*;
    use crate::types::address::PortAddress;

    #[test]
    fn all_tries_together_outlast_the_patience_but_a_lost_packet_is_soon_sent_again() {
        let codes = [0, 1, 1500, 3000, 30_000, 3_600_000]
            .map(|millis| timeout_code(Duration::from_millis(millis)));
        assert_eq!(codes, [20, 14, 16, 17, 20, 20]);
    }

    #[test]
    fn infiniband_is_addressed_by_lid_and_has_a_global_header_only_on_demand() {
        let mut config = rucx_params::Config::default();
        (config.verbs_sl, config.verbs_traffic_class) = (Some(3), Some(106));
        let gid = [0xFE, 0x80, 0, 0, 0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8];
        let own = Attachment {
            address: PortAddress {
                gid,
                is_ethernet: false,
            },
            gid_index: 0,
            pkey_index: 0,
            lid: 3,
            is_global: false,
            mtu: 5,
            max_message: 1 << 30,
            wishes: Wishes::of(&config),
        };
        for is_global in [false, true] {
            let theirs = QpInfo {
                gid,
                lid: 9,
                is_global,
                ..QpInfo::default()
            };
            let route = route(2, &own, &theirs);
            assert_eq!(
                (route.dlid, route.port_num, route.is_global),
                (9, 2, is_global.into())
            );
            assert_eq!((route.sl, route.grh.traffic_class), (3, 106));
        }
    }
}
