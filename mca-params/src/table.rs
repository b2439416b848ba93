//! The parameters.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use crate::copy_method::{CopyMethod, MethodName};
use crate::devices::{DeviceList, Devices};
use crate::links::{LinkList, LinkSet};
use crate::param::parameters;
use crate::ports::PortRange;
use crate::size::{GIB, KIB, MIB, Size, Threshold};
use crate::syntax::{Auto, Hexadecimal, Integer, PathOf, Switch};
use crate::time::Timeout;
use crate::ucx;

parameters! {
    /// The links that may carry messages. A rank's messages to itself always have a way.
    tls: LinkSet = "all", LinkList, ucx::TLS;

    /// The network devices and verbs ports that may carry messages. The self
    /// and shm links use no device. While this is unset, TCP between hosts keeps to
    /// btl_tcp_if_include or btl_tcp_if_exclude.
    devices: Devices = "all", DeviceList, ucx::NET_DEVICES;

    /// The ports on which ranks listen for TCP peers. Each rank of a host needs one.
    tcp_port_range: RangeInclusive<u16> = "any", PortRange, ucx::TCP_PORT_RANGE;

    /// Lets TCP use BBR where that is the system's congestion control. Its pacing slows messages on
    /// a local network, so off takes Reno in its place. Any other algorithm is left alone.
    tcp_bbr: bool = "off", Switch;

    /// The entry of each verbs port's GID table to use. With auto, RoCE prefers version 2 and an
    /// IPv4 address, and InfiniBand takes the first.
    verbs_gid_index: Option<u8> = "auto", Auto(Integer(0..=255)), ucx::IB_GID_INDEX;

    /// The InfiniBand partition to use. With auto, the first of which the port is a full member.
    verbs_pkey: Option<u16> = "auto", Auto(Hexadecimal), ucx::IB_PKEY;

    /// The service level of verbs packets. With auto it is 0.
    verbs_sl: Option<u8> = "auto", Auto(Integer(0..=15)), ucx::IB_SL;

    /// The traffic class of verbs packets, by which RoCE switches choose a lossless queue: four
    /// times the DSCP, plus the ECN bits. With auto it is 0.
    verbs_traffic_class: Option<u8> = "auto", Auto(Integer(0..=255)), ucx::IB_TRAFFIC_CLASS;

    /// How long a peer's host may stay silent before the peer counts as lost. A peer that computes
    /// or is stopped is not silent, since its kernel answers. A sole verbs lane waits about 30 s at most.
    peer_timeout: Duration = "30s", Timeout;

    /// How long an MPI or OpenSHMEM call may block with nothing moving before its rank prints what it
    /// waits for and what has arrived unmatched. The call goes on waiting.
    stall_timeout: Duration = "300s", Timeout;

    /// Messages of at least this size wait for their receive (rendezvous); shorter ones are sent
    /// at once (eager). With auto, so are longer ones on one host while their receives keep being
    /// posted in time.
    rndv_thresh: Option<usize> = "auto", Auto(Threshold), ucx::RNDV_THRESH;

    /// Allows copying straight between the buffers of two ranks: by cross-memory attach on one
    /// host, and by RDMA over verbs. Off also leaves symmetric memory and windows unpinned, so that
    /// puts and gets over verbs go by frames.
    single_copy: bool = "on", Switch;

    /// From this message size, such a copy takes the place of the pipeline through the link's
    /// buffers. With auto, ranks on one host time both as they go.
    single_copy_thresh: Option<usize> = "auto", Auto(Threshold);

    /// Bytes of shared memory per direction per pair of ranks. With auto, the size follows the
    /// number of ranks on the host.
    shm_ring_size: Option<usize> = "auto", Auto(Size(16 * KIB..=16 * MIB));

    /// The instructions that copy payloads into and out of shared memory on x86-64. With auto, each pair
    /// of ranks times them as it goes.
    shm_copy: Option<CopyMethod> = "auto", Auto(MethodName);

    /// The payload that a rank holds for messages it has not yet received. Beyond it, data stays
    /// at the sender until its receive is posted.
    unexpected_budget: usize = "64MiB", Size(0..=1024 * GIB);

    /// The unread bytes that a worker holds of each stream. Only the Rust library and the jar have streams.
    stream_buffer: usize = "4MiB", Size(64 * KIB..=GIB);

    /// The file with the secret that a listener and its callers share, as they must beyond loopback.
    /// Only the Rust library, the jar and `rucx perf` have listeners.
    secret_file: Option<PathBuf> = "none", PathOf("file");

    /// Compiles derived datatypes into copy plans. Off sends every derived datatype through
    /// Open MPI's convertor.
    datatype_plans: bool = "on", Switch;

    /// Lets OpenSHMEM PEs and MPI ranks on one host map each other's symmetric memory and windows as they
    /// use them, so that puts, gets and atomics are loads and stores. Off sends them as frames, which a
    /// progress thread serves.
    direct_access: bool = "on", Switch;

    /// Moves the pages of an OpenSHMEM program's static data that PEs on its host keep accessing into
    /// shared memory, so that they too are mapped. Off leaves all in place, and reaches them by frames.
    share_static: bool = "on", Switch;

    /// The shared memory that a rank may take for the collectives of all its communicators and teams, each
    /// of which takes up to 1 MiB. The others' go by messages, as all do with 0.
    coll_shm_budget: usize = "32MiB", Size(0..=1024 * GIB);

    /// The collectives that a communicator or team makes by messages before it sets up shared memory. With
    /// auto it does so once that is likely to pay. It must be the same on all ranks.
    coll_shm_after: Option<u32> = "auto", Auto(Integer(0..=1_000_000_000));

    /// Lets a blocked call sleep. Off only spins and yields.
    sleep: bool = "on", Switch;

    /// The pause instructions between two polls of a blocked call. With auto it is 1, or what timing shows
    /// to be best where calls follow each other closely.
    spin_pauses: Option<u32> = "auto", Auto(Integer(0..=100));

    /// On Open MPI 5, keeps a process's connection to its launcher open from finalization until its
    /// exit, as a new start can hang otherwise.
    keep_launcher: bool = "on", Switch;

    /// How much rucx explains on standard error. At 1 each rank prints its links at the start and
    /// its peers' lanes at the end; at 2, all parameters as well.
    verbose: u8 = "0", Integer(0..=2);

    /// Prints each rank's messages and bytes per link and protocol on standard error at exit.
    stats: bool = "off", Switch;

    /// The directory in which each job records where its time goes, for `rucx report`. All hosts should
    /// share it. Each job gets a directory of its own in it, so nothing is overwritten.
    report: Option<PathBuf> = "none", PathOf("directory");

    /// The rank of rucx among the PMLs. At 0 it is chosen only when `--mca pml rucx` names it; a
    /// value above ob1's 20 and ucx's 51 makes it the default for the jobs whose ranks it can all reach.
    /// It must be the same on all of them.
    priority: i32 = "0", Integer(0..=100);

    /// Makes rucx the SPML of the OpenSHMEM jobs that name none, unless they keep rucx out as a PML. Unlike
    /// `spml = rucx`, it does no harm in an Open MPI that rucx is not built for.
    default_spml: bool = "off", Switch;
}
