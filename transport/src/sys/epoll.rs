//! Asks an epoll instance what is ready.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};

use rustix::event::epoll::Event;
use rustix::io::{Errno, Result};

const _: () = assert!(size_of::<Event>() == size_of::<libc::epoll_event>());

/// Never waits. This stands in for rustix's call, which leaves the last argument undefined, so
/// that valgrind reports it, and for the C library's, which is a point of thread cancellation.
pub(crate) fn ready_events(
    poller: impl AsFd,
    space: &mut [MaybeUninit<Event>],
) -> Result<&[Event]> {
    let (poller, events) = (poller.as_fd().as_raw_fd() as usize, space.as_mut_ptr());
    let (timeout, mask, mask_size) = (0usize, 0usize, 0usize);
    // SAFETY: `Event` has the kernel's layout, and the kernel writes at most `space.len()` of them.
    let count = unsafe {
        libc::syscall(
            libc::SYS_epoll_pwait,
            poller,
            events,
            space.len(),
            timeout,
            mask,
            mask_size,
        )
    };
    match usize::try_from(count) {
        // SAFETY: the kernel has written that many.
        Ok(count) => Ok(unsafe { std::slice::from_raw_parts(events.cast(), count) }),
        Err(_) => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
    }
}
