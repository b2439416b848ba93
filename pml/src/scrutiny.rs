//! Processes in which not every buffer may simply be copied: those with a GPU, or under AddressSanitizer.

use rucx_host::pml::Call;
use rucx_host::{Datatype, process};

pub struct Scrutiny {
    /// The kind of accelerator, if there is one.
    device: Option<String>,
    /// The sanitizer sees only copies that call `memcpy`, as those of Open MPI's convertor do.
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
