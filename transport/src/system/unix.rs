//! Abstract Unix sockets, and the files that travel over them.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::Result;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrAny, SocketAddrUnix,
};

pub fn address(name: u64) -> Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(format!("rucx-{name:016x}").as_bytes())
}

/// Never blocks. `to` is for a socket that is not connected.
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
    match to {
        Some(to) => net::sendmsg_addr(socket, to, bytes, &mut control, flags),
        None => net::sendmsg(socket, bytes, &mut control, flags),
    }
    .map(drop)
}

/// The file is missing if none was sent, or if this process has no descriptor left for it.
pub fn receive_file(socket: impl AsFd, into: &mut [u8]) -> Result<(usize, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let into = &mut [IoSliceMut::new(into)];
    let received = net::recvmsg(socket, into, &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok((received.bytes, file))
}
