//! Making and freeing a window. Unless it is a shared one, that takes one reduction and one barrier, and
//! nothing for each member.

use std::ffi::c_int;
use std::fmt::Display;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32};

use rucx::raw::window::{self as engine, Control, ExposedRange, Exposure, FilePlace, WindowId};
use rucx::raw::{MappedRange, ModeLock, Threading, Worker};
use rucx_ompi::osc::{
    ERR_NO_MEM, ERR_RMA_FLAVOR, ERR_RMA_SHARED, Flavor, Module, PROC_NULL, Win, WindowPart,
};
use rucx_ompi::{Comm, process};
use rucx_runtime::Group;
use rustix::param::page_size;
use zerocopy::IntoBytes;

use crate::fault::{Fault, Outcome};
use crate::hints::Hints;
use crate::memory::{self, Allocation, Mapping};
use crate::peer::Peers;
use crate::service::Service;
use crate::updates::kernel_by_code;
use crate::window::{Part, SharedBlock, Terms, Window};

fn no_memory(len: usize, cause: impl Display) -> Fault {
    Fault::mistake(
        ERR_NO_MEM,
        format_args!("cannot allocate {len} bytes: {cause}"),
    )
}

/// A part's bytes, and where peers find them.
#[derive(Default)]
struct Bytes {
    base: *mut u8,
    place: Option<FilePlace>,
    shared: Option<SharedBlock>,
    allocation: Option<Allocation>,
    mapping: Option<Mapping>,
}

/// Rank 0 allocates one block for all. Every member takes all the collective steps, whatever fails.
fn share_block(worker: &Worker, comm: Comm, own: &WindowPart, hints: &Hints) -> Outcome<Bytes> {
    let (alignment, rank) = (hints.alignment(), comm.rank() as usize);
    let wishes = [
        i64::from(!hints.is_noncontiguous),
        *alignment.as_ref().unwrap_or(&1) as i64,
    ];
    let [is_contiguous, aligned_to] = comm.largest(wishes).map_err(Fault::reported)?;
    let [lens, units] =
        [own.len, own.unit as usize].map(|own| comm.gather(own as u64).map_err(Fault::reported));
    let aligned_to = page_size().max(aligned_to as usize);
    let (grain, mut total) = (if is_contiguous == 1 { 1 } else { aligned_to }, 0usize);
    let place_next = |(len, unit): (u64, u64)| {
        let offset = total;
        total = total.saturating_add(
            (len as usize)
                .checked_next_multiple_of(grain)
                .unwrap_or(usize::MAX),
        );
        (offset, len as usize, unit as usize)
    };
    let parts: Box<[_]> = lens?.into_iter().zip(units?).map(place_next).collect();

    let allocation = (rank == 0)
        .then(|| Allocation::shared(total, aligned_to))
        .transpose();
    let offered = allocation
        .as_ref()
        .ok()
        .and_then(|it| memory::place_of(worker, it.as_ref()?.base().as_ptr(), total));
    let mut place = offered.unwrap_or_default();
    comm.broadcast(place.as_mut_bytes())
        .map_err(Fault::reported)?;
    let allocation = allocation.map_err(|cause| no_memory(total, cause))?;
    alignment?;
    let mapping = match (rank > 0)
        .then(|| Mapping::aligned(&place, total, aligned_to))
        .transpose()
    {
        Ok(mapping) => mapping,
        Err(_) if !place.file.is_some() => return Err(Fault::reported(ERR_NO_MEM)),
        Err(cause) => {
            return Err(Fault::mistake(
                ERR_RMA_SHARED,
                format_args!(
                    "cannot map the memory of its rank 0, as all members of a shared window must be on one host: {cause}"
                ),
            ));
        }
    };
    let base = mapping
        .as_ref()
        .map(Mapping::base)
        .or(allocation.as_ref().map(Allocation::base))
        .expect("it has one of them")
        .as_ptr();
    place.offset += parts[rank].0 as u64;
    let block = SharedBlock {
        base,
        parts,
        is_contiguous: is_contiguous == 1,
    };
    Ok(Bytes {
        base: block.start_of(rank),
        place: Some(place),
        shared: Some(block),
        allocation,
        mapping,
    })
}

fn find_bytes(
    service: &Service,
    comm: Comm,
    own: &WindowPart,
    hints: &Hints,
    may_share: bool,
) -> Outcome<Bytes> {
    let place_of = |base| {
        may_share
            .then(|| memory::place_of(service.worker(), base, own.len))
            .flatten()
    };
    match own.flavor {
        Flavor::Dynamic => Ok(Bytes::default()),
        Flavor::Shared => share_block(service.worker(), comm, own, hints),
        Flavor::Created => {
            service.buffers().refuse_device_window(own.base, own.len);
            Ok(Bytes {
                base: own.base,
                place: place_of(own.base),
                ..Bytes::default()
            })
        }
        Flavor::Allocated => {
            let alignment = hints.alignment()?.max(if own.len < page_size() {
                1
            } else {
                page_size()
            });
            let allocation = Allocation::new(own.len, alignment.max(Control::ALIGN), may_share)
                .map_err(|cause| no_memory(own.len, cause))?;
            let base = allocation.base().as_ptr();
            Ok(Bytes {
                base,
                place: place_of(base),
                allocation: Some(allocation),
                ..Bytes::default()
            })
        }
    }
}

/// This process's part, open to its peers, and whether those on its host can map it.
///
/// # Safety
/// As for [`create`].
unsafe fn expose(
    service: &Service,
    id: WindowId,
    own: &WindowPart,
    bytes: Bytes,
    may_share: bool,
) -> Outcome<(engine::Window, Part, bool)> {
    let is_dynamic = own.flavor == Flavor::Dynamic;
    // A part with no bytes may have any base, and is as good as mapped.
    let is_shared = may_share && (is_dynamic || own.len == 0 || bytes.place.is_some());
    let block = Allocation::new(Control::LEN, Control::ALIGN, is_shared)
        .map_err(|cause| no_memory(Control::LEN, cause))?;
    let control_place = is_shared
        .then(|| memory::place_of(service.worker(), block.base().as_ptr(), Control::LEN))
        .flatten();
    // SAFETY: the block is fresh. The part keeps it and the bytes, unless those are the program's.
    let (control, range) = unsafe {
        (
            Control::at(block.base()),
            MappedRange::new(bytes.base, if is_dynamic { 0 } else { own.len }),
        )
    };
    let region = (!is_dynamic).then_some(ExposedRange {
        range,
        place: bytes.place.unwrap_or_default(),
    });
    let exposure = Exposure::new(
        (control, control_place.unwrap_or_default()),
        region,
        own.unit as usize,
        kernel_by_code,
    );
    let part = Part {
        range,
        control,
        shared: bytes.shared,
        _allocations: [Some(block), bytes.allocation],
        _mapping: bytes.mapping,
    };
    Ok((
        engine::Window::open(service.worker(), id, exposure, process::local_peers() + 1),
        part,
        control_place.is_some(),
    ))
}

/// # Safety
/// As for the component's `osc_select`.
pub unsafe fn create(win: Win, own: &mut WindowPart, comm: Comm) -> c_int {
    let service = Service::shared();
    // SAFETY: as the caller promises.
    match unsafe { try_create(win, own, comm, &service) } {
        Ok(()) => rucx_ompi::pml::SUCCESS,
        Err(fault) => fault.report(&service, "cannot make a window"),
    }
}

/// # Safety
/// As for [`create`].
unsafe fn try_create(
    win: Win,
    own: &mut WindowPart,
    comm: Comm,
    service: &std::sync::Arc<Service>,
) -> Outcome {
    // SAFETY: the window holds the communicator, and is gone with its module.
    let (group, handle, hints) = unsafe {
        (
            Group::of(comm.detach()),
            win.detach(),
            Hints::of(win, own.flavor),
        )
    };
    let (number, neighbours) = (group.count_sequence(), group.neighbours());
    let may_share =
        service.worker().maps_regions() && (neighbours > 0 || own.flavor == Flavor::Shared);
    let id = WindowId {
        context: group.context(),
        number,
    };
    let exposed = find_bytes(service, comm, own, &hints, may_share).and_then(|bytes| {
        own.base = bytes.base;
        // SAFETY: as the caller promises.
        unsafe { expose(service, id, own, bytes, may_share) }
    });

    // Whoever returns from this may access the others at once.
    let is_mappable = matches!(exposed, Ok((_, _, true)));
    let is_beyond_some = neighbours + 1 < group.size() || !is_mappable && group.size() > 1;
    let (len, unit) = (own.len as i64, own.unit as i64);
    let numbers = [
        exposed.is_err().into(),
        len,
        !len,
        unit,
        !unit,
        (is_mappable && (len > 0 || own.flavor != Flavor::Created)).into(),
        is_beyond_some.into(),
    ];
    let [
        has_failed,
        most_len,
        least_len,
        most_unit,
        least_unit,
        has_mappable,
        has_unmappable,
    ] = comm.largest(numbers).map_err(Fault::reported)?;
    let (engine, part, _) = exposed?;
    if has_failed == 1 {
        return Err(Fault::reported(if own.flavor == Flavor::Shared {
            ERR_RMA_SHARED
        } else {
            ERR_NO_MEM
        }));
    }
    let terms = Terms {
        lens: !least_len as usize..=most_len as usize,
        unit: (most_unit == !least_unit).then_some(most_unit as usize),
        has_mappable: has_mappable == 1,
        is_all_mappable: has_unmappable == 0,
    };
    let has_threads = service.worker().has_threads();
    let threading = if has_threads {
        Threading::CONCURRENT
    } else {
        // SAFETY: the program has asked for no threads, and no call locks the epochs twice.
        unsafe { Threading::serialized() }
    };
    let window = Box::new(Window {
        module: Module::UNFILLED,
        peers: Peers::new(group.size()),
        counts_accesses: service.config().stats,
        has_threads,
        has_stored: AtomicBool::new(false),
        confirmations: AtomicU32::new(0),
        calls_until_poll: AtomicU32::new(0),
        flavor: own.flavor,
        terms,
        engine,
        epochs: ModeLock::new(threading, Default::default()),
        part,
        number,
        barrier: OnceLock::new(),
        group,
        handle,
        _comm: group.hold(),
        service: service.clone(),
    });
    // SAFETY: the module comes first, and `free` alone takes the box back.
    unsafe { win.set_module(NonNull::from(Box::leak(window)).cast()) };
    Ok(())
}

impl Window {
    /// Returns once no member uses the window any more.
    fn close(&self) -> Outcome {
        let epochs = self.epochs.lock();
        epochs.expect_no_access("MPI_Win_free", "MPI_Win_fence")?;
        epochs.expect_no_exposure("MPI_Win_free")?;
        drop(epochs);
        // Nothing is left that the program could do with a window whose member is lost, so it goes anyway.
        self.code_of(self.complete_listed());
        self.code_of(self.barrier());
        self.await_confirmations();
        Ok(())
    }

    /// The start, length and unit of a rank's part of a shared window.
    pub fn shared_part(&self, rank: c_int) -> Outcome<(*mut u8, usize, usize)> {
        let block = self.part.shared.as_ref().ok_or_else(|| {
            Fault::mistake(ERR_RMA_FLAVOR, "MPI_Win_shared_query needs a shared window")
        })?;
        let rank = match rank {
            PROC_NULL => block
                .parts
                .iter()
                .position(|&(_, len, _)| len > 0)
                .unwrap_or(0),
            _ => self.checked_rank(rank)?,
        };
        let (_, len, unit) = block.parts[rank];
        Ok((block.start_of(rank), len, unit))
    }
}

/// At finalization each process frees what is left in an order of its own, and nobody uses any of it.
///
/// # Safety
/// As for the module's `osc_free`.
pub unsafe fn free(win: Win, is_finalizing: bool) -> c_int {
    // SAFETY: as the caller promises.
    let window = unsafe { Window::of(win) };
    let code = window.code_of(if is_finalizing {
        Ok(())
    } else {
        window.close()
    });
    if code == rucx_ompi::pml::SUCCESS {
        // The requests of accesses that have failed still name the window.
        window.runtime().worker().progress(());
        // SAFETY: `create` has made the box, and Open MPI uses the module no more.
        drop(unsafe { Box::from_raw(win.module().cast::<Window>()) });
    }
    code
}
