//! Tells valgrind's memcheck about writes that it cannot see.

/// Has memcheck count the bytes as initialised. Outside valgrind this does nothing.
#[cfg(target_arch = "x86_64")]
pub(crate) fn mark_written(address: u64, len: usize) {
    const DEFINE_IF_ADDRESSABLE: u64 = u32::from_be_bytes([b'M', b'C', 0, 11]) as u64;
    let request = [DEFINE_IF_ADDRESSABLE, address, len as u64, 0, 0, 0];
    // SAFETY: the rotations add up to two full turns and the exchange is with itself, so a processor
    // changes only the flags. Valgrind takes them for a call: it reads the request and answers in rdx.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") request.as_ptr(),
            inout("rdx") 0_u64 => _,
            options(nostack),
        );
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(crate) fn mark_written(_address: u64, _len: usize) {}
