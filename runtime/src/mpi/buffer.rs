//! A call's buffer as the engine wants it: one block, a plan, or Open MPI's convertor.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use parking_lot::Mutex;
use rucx::raw::{Block, BlockMut, Buffer, CustomLayout, Plan, Shape};
use rucx_ompi::pml::Call;
use rucx_ompi::{Convertor, Datatype, Step, process};
use rucx_params::Config;

use super::convertor::InOrder;

/// In a datatype's slot: no plan can be made for it.
const UNPLANNABLE: u64 = 1;

static PLANNING: Mutex<()> = Mutex::new(());

/// The buffer of a send with a predefined type that has no gaps.
///
/// # Safety
/// The program must keep MPI's rules for the call's buffer until the operation ends.
#[inline(always)]
pub unsafe fn basic(call: &Call) -> Option<Block> {
    // SAFETY: those are the buffer's bytes.
    Some(unsafe { Block::new(call.buffer, call.datatype.basic_size()? * call.count) })
}

/// The buffer of a receive with a predefined type that has no gaps.
///
/// # Safety
/// As for [`basic`].
#[inline(always)]
pub unsafe fn basic_mut(call: &Call) -> Option<BlockMut> {
    // SAFETY: those are the buffer's bytes.
    Some(unsafe { BlockMut::new(call.buffer, call.datatype.basic_size()? * call.count) })
}

/// Makes the buffers of calls. Not every one may simply be copied in a process with a GPU, or under
/// AddressSanitizer.
#[derive(Clone)]
pub struct Buffers {
    use_plans: bool,
    /// The kind of accelerator, if there is one.
    device: Option<String>,
    /// The sanitizer sees only copies that call `memcpy`, as those of [`MemcpyLayout`] and Open MPI's
    /// convertor do.
    is_sanitized: bool,
}

impl Buffers {
    /// Turns off the shortcuts for plain buffers if they need a look.
    pub(crate) fn of_process(config: &Config) -> Self {
        // SAFETY: the name is a C string, and the result is not called.
        let is_sanitized =
            !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__asan_init".as_ptr()) }.is_null();
        let device = Datatype::device_kind();
        Datatype::allow_basic(device.is_none() && !is_sanitized);
        Self {
            use_plans: config.datatype_plans && !is_sanitized,
            device,
            is_sanitized,
        }
    }

    /// Ends the job if the buffer is a GPU's. An error would leave the other ranks of a collective waiting.
    fn refuse_device_memory(&self, call: &Call, sends: bool) {
        if let Some(kind) = &self.device
            && call.count > 0
            && call.datatype.size() > 0
            && call.datatype.is_on_device(call.buffer)
        {
            let role = if sends { "send" } else { "receive" };
            process::abort_job(format_args!(
                "the {role} buffer at {:p} is GPU memory ({kind}), which rucx does not support: copy the data through host memory, or use `--mca pml ucx` or `ob1`",
                call.buffer
            ));
        }
    }

    /// Ends the job if a window would expose a GPU's memory.
    pub fn refuse_device_window(&self, base: *const u8, len: usize) {
        if let Some(kind) = self
            .device
            .as_ref()
            .filter(|_| len > 0 && Datatype::is_device_address(base))
        {
            process::abort_job(format_args!(
                "the window's buffer at {base:p} is GPU memory ({kind}), which rucx does not support: expose host memory, or use `--mca osc ^rucx`"
            ));
        }
    }

    pub fn is_sanitized(&self) -> bool {
        self.is_sanitized
    }

    /// As [`Buffers::of`], as a block or a plan whatever the parameters say. So any thread may use it,
    /// and the datatype may go. `None` if the type can have no plan.
    ///
    /// # Safety
    /// The program must keep MPI's rules for the call's buffer until the operation ends.
    #[inline]
    pub unsafe fn without_callbacks(&self, call: &Call, sends: bool) -> Option<Buffer> {
        let basic = call
            .datatype
            .basic_size()
            .map(|size| (0, size * call.count));
        let block = basic.or_else(|| {
            self.refuse_device_memory(call, sends);
            call.datatype.block(call.count)
        });
        // SAFETY: those are the buffer's bytes.
        Some(unsafe {
            match block.map(|(offset, len)| (call.buffer.wrapping_offset(offset), len)) {
                Some((base, len)) if sends => Block::new(base, len).into(),
                Some((base, len)) => BlockMut::new(base, len).into(),
                None => Buffer::planned(call.buffer, call.count, plan_of(call.datatype)?),
            }
        })
    }

    /// # Safety
    /// The program must keep MPI's rules for the call's buffer until the operation ends, and the
    /// datatype must live as long.
    #[inline]
    pub unsafe fn of(&self, call: &Call, sends: bool) -> Buffer {
        // SAFETY: as the caller promises.
        unsafe {
            let block = match sends {
                true => basic(call).map(Buffer::from),
                false => basic_mut(call).map(Buffer::from),
            };
            block.unwrap_or_else(|| self.derived(call, sends))
        }
    }

    /// # Safety
    /// As for [`Buffers::of`].
    #[inline(never)]
    unsafe fn derived(&self, call: &Call, sends: bool) -> Buffer {
        self.refuse_device_memory(call, sends);
        if let Some((offset, len)) = call.datatype.block(call.count) {
            // The address may count from MPI_BOTTOM.
            let base = call.buffer.wrapping_offset(offset);
            // SAFETY: those are the buffer's bytes.
            return unsafe {
                match self.is_sanitized {
                    true => Buffer::custom(len, Box::new(MemcpyLayout(base))),
                    false if sends => Block::new(base, len).into(),
                    false => BlockMut::new(base, len).into(),
                }
            };
        }
        if self.use_plans
            && let Some(plan) = plan_of(call.datatype)
        {
            // SAFETY: the plan covers the bytes that the datatype does.
            return unsafe { Buffer::planned(call.buffer, call.count, plan) };
        }
        // SAFETY: as the caller promises.
        let convertor = unsafe { Convertor::new(call, sends) };
        Buffer::custom(
            call.datatype.size() * call.count,
            Box::new(InOrder::new(convertor)),
        )
    }
}

/// Bytes in one block, which only `memcpy` touches. They are lent as those of a [`Block`] are.
struct MemcpyLayout(*mut u8);

// SAFETY: the call lends the memory, whichever thread holds the layout.
unsafe impl Send for MemcpyLayout {}

impl CustomLayout for MemcpyLayout {
    fn pack(&mut self, offset: usize, into: &mut [u8]) -> usize {
        // SAFETY: the engine asks only for bytes within the buffer.
        unsafe {
            libc::memcpy(
                into.as_mut_ptr().cast(),
                self.0.add(offset).cast(),
                into.len(),
            )
        };
        into.len()
    }

    fn unpack(&mut self, offset: usize, from: &[u8]) {
        // SAFETY: as above.
        unsafe { libc::memcpy(self.0.add(offset).cast(), from.as_ptr().cast(), from.len()) };
    }

    fn suits_progress_thread(&self) -> bool {
        true
    }
}

/// The plan hangs on the datatype and dies with it, since a later type may have its address.
pub fn plan_of(datatype: Datatype) -> Option<Arc<Plan>> {
    // Pairs with the Release store in `attach_plan`.
    let word = match datatype.slot().load(Acquire) {
        0 if datatype.is_committed() => attach_plan(datatype),
        word => word,
    };
    let plan = std::ptr::with_exposed_provenance::<Plan>(word as usize);
    // SAFETY: the slot owns one reference, until the datatype dies.
    (word > UNPLANNABLE).then(|| unsafe {
        Arc::increment_strong_count(plan);
        Arc::from_raw(plan)
    })
}

#[cold]
fn attach_plan(datatype: Datatype) -> u64 {
    let _alone = PLANNING.lock();
    let mut word = datatype.slot().load(Acquire);
    if word == 0 {
        word = compile(datatype).map_or(UNPLANNABLE, |plan| {
            let plan = Arc::into_raw(Arc::new(plan)).cast_mut().cast();
            // SAFETY: the lock keeps calls apart, and the slot shows that this is the first.
            let registered = unsafe { datatype.on_destroy(drop_plan, plan) };
            assert!(registered, "no memory for a datatype attribute");
            plan.expose_provenance() as u64
        });
        // Pairs with the Acquire load in `plan_of`.
        datatype.slot().store(word, Release);
    }
    word
}

/// # Safety
/// `plan` is the reference that `attach_plan` left in a datatype which is now dying.
unsafe extern "C" fn drop_plan(plan: *mut c_void) {
    // SAFETY: as the caller promises.
    drop(unsafe { Arc::from_raw(plan.cast::<Plan>()) });
}

fn compile(datatype: Datatype) -> Option<Plan> {
    let (mut shapes, mut open_loops, mut depth) = (Vec::new(), Vec::new(), 0);
    for step in datatype.steps() {
        match step {
            Step::Blocks {
                offset,
                len,
                count,
                stride,
            } => {
                shapes.push(Shape::Blocks {
                    offset,
                    len,
                    count,
                    stride,
                });
            }
            // Any other loop doubles the size, so a type that fits some memory is never too deep.
            Step::Loop { count: 1, .. } => open_loops.push(None),
            Step::Loop { .. } if depth == Plan::MAX_DEPTH => return None,
            Step::Loop { count, stride } => {
                depth += 1;
                open_loops.push(Some((count, stride, std::mem::take(&mut shapes))))
            }
            Step::EndLoop => {
                let Some((count, stride, outer)) = open_loops.pop()? else {
                    continue;
                };
                depth -= 1;
                let body = std::mem::replace(&mut shapes, outer);
                shapes.push(Shape::Repeat {
                    count,
                    stride,
                    body,
                });
            }
        }
    }
    let plan = Plan::new(&shapes, datatype.extent());
    (open_loops.is_empty() && plan.size() == datatype.size()).then_some(plan)
}
