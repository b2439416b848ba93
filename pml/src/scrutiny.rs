//! Processes in which not every buffer may simply be copied: those with a GPU, or under AddressSanitizer.

use rucx::raw::CustomLayout;
use rucx_ompi::pml::Call;
use rucx_ompi::{Datatype, process};

pub struct Scrutiny {
    /// The kind of accelerator, if there is one.
    device: Option<String>,
    /// The sanitizer sees only copies that call `memcpy`, as those of [`Watched`] and Open MPI's convertor do.
    pub is_sanitized: bool,
}

impl Scrutiny {
    /// Turns off the shortcuts for plain buffers if they need a look.
    pub fn of_process() -> Self {
        // SAFETY: the name is a C string, and the result is not called.
        let is_sanitized =
            !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__asan_init".as_ptr()) }.is_null();
        let device = Datatype::device_kind();
        Datatype::allow_basic(device.is_none() && !is_sanitized);
        Self {
            device,
            is_sanitized,
        }
    }

    /// Ends the job if the buffer is a GPU's. An error would leave the other ranks of a collective waiting.
    pub fn refuse_device_memory(&self, call: &Call, sends: bool) {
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
}

/// Bytes in one block, which only `memcpy` touches.
pub struct Watched(*mut u8);

// SAFETY: the constructor's caller lends the memory, whichever thread holds the layout.
unsafe impl Send for Watched {}

impl Watched {
    /// # Safety
    /// As for [`Block::new`](rucx::raw::Block::new), with the length of the buffer that gets the layout.
    pub unsafe fn new(base: *mut u8) -> Self {
        Self(base)
    }
}

impl CustomLayout for Watched {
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

    fn suits_helper(&self) -> bool {
        true
    }
}
