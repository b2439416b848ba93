//! Abstract Unix sockets, and the files that travel over them.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, Result};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrAny, SocketAddrUnix,
};

use super::descriptors;

pub fn address(name: u64) -> Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(format!("rucx-{name:016x}").as_bytes())
}

/// Never blocks. `to` is for a socket that is not connected.
///
/// A user may have only as many descriptors in flight as the sender may have open. `TOOMANYREFS` means
/// that they exceed its hard limit.
pub fn send_file(
    socket: impl AsFd,
    to: Option<&SocketAddrAny>,
    bytes: &[u8],
    file: BorrowedFd,
) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let files = [file];
    control.push(SendAncillaryMessage::ScmRights(&files));
    let (bytes, flags) = (
        &[IoSlice::new(bytes)],
        SendFlags::NOSIGNAL | SendFlags::DONTWAIT,
    );
    let mut send = || match to {
        Some(to) => net::sendmsg_addr(&socket, to, bytes, &mut control, flags),
        None => net::sendmsg(&socket, bytes, &mut control, flags),
    };
    match send() {
        Err(Errno::TOOMANYREFS) => descriptors::with_hard_limit(|_| send()),
        sent => sent,
    }
    .map(drop)
}

/// The file is missing if none was sent. With `MFILE` the message stays, and can be asked for again.
pub fn receive_file(socket: impl AsFd, into: &mut [u8]) -> Result<(usize, Option<OwnedFd>)> {
    // The kernel drops a file for which it finds no descriptor, unless it was only peeked at.
    let mut wait = RecvFlags::empty();
    let received = descriptors::open_briefly(|| {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::PEEK | wait;
        wait = RecvFlags::DONTWAIT;
        let received = net::recvmsg(&socket, &mut [IoSliceMut::new(into)], &mut control, flags)?;
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        match file {
            None if received.flags.contains(ReturnFlags::CTRUNC) => Err(Errno::MFILE.into()),
            file => Ok((received.bytes, file)),
        }
    });
    let received = received.map_err(|cause| Errno::from_io_error(&cause).unwrap_or(Errno::IO))?;
    let _ = net::recv(&socket, &mut [0u8; 1], RecvFlags::DONTWAIT);
    Ok(received)
}
