//! Handing each frame to its channel, as a request or as an answer.

use rucx_params::LinkKind;

use super::frame::{Body, Flags, Frame, Refusal, WindowId};
use super::origin::Origin;
use super::state::ChannelId;
use super::target::{Lock, Request};
use crate::datatype::Destination;
use crate::proto::frame::{Handled, Payload, kind};
use crate::proto::peer::{Operations, Shared};
use crate::types::endpoint::Endpoint;
use crate::types::error::Error;
use crate::types::slab::SlabKey;

use super::protocol::Windows;

impl Windows {
    /// As [`Windows::on_frame`], in fewer steps for the usual kinds. `rest` follows the first word.
    #[inline(always)]
    pub fn on_bytes(
        &mut self,
        shared: &mut Shared,
        (from, link): (Endpoint, LinkKind),
        kind: u8,
        mut rest: &[u8],
    ) -> Handled {
        const MALFORMED: &str = "a malformed frame";
        if kind != kind::BATCH && kind != kind::ANSWER {
            let frame = Frame::decode(kind, &mut rest).ok_or(MALFORMED)?;
            return self.on_frame(shared, (from, link), frame, Payload::Bytes(rest));
        }
        let ((window, bits), payload) = (
            WindowId::take(&mut rest).ok_or(MALFORMED)?,
            Payload::Bytes(rest),
        );
        match self.channel(window, from) {
            None => Ok(()),
            Some(ChannelId(key)) if kind == kind::ANSWER => {
                self.on_answer(shared, key, |origin, operations| {
                    origin.results.on_answer(operations, payload, bits)
                })
            }
            Some(ChannelId(key)) => {
                let flags = Flags::decode(bits).ok_or(MALFORMED)?;
                self.on_request(
                    shared,
                    key,
                    Request {
                        link,
                        flags,
                        command: None,
                        payload,
                    },
                )
            }
        }
    }

    /// A frame for a window that has been closed is dropped: its sender needs no answer, or is about
    /// to lose this worker.
    #[inline(never)]
    pub fn on_frame(
        &mut self,
        shared: &mut Shared,
        (from, link): (Endpoint, LinkKind),
        frame: Frame,
        payload: Payload,
    ) -> Handled {
        let Some(ChannelId(key)) = self.channel(frame.window, from) else {
            return Ok(());
        };
        let (flags, command) = match frame.body {
            Body::Batch(flags) => (flags, None),
            Body::Access(flags, command) => (flags, Some(command)),
            Body::Answer { acks } => {
                return self.on_answer(shared, key, |origin, operations| {
                    origin.results.on_answer(operations, payload, acks)
                });
            }
            Body::Key(remote) => {
                return self.on_answer(shared, key, |origin, _| origin.on_key(remote));
            }
            Body::Refused { withheld, refusal } => {
                let peer = shared.peers[from].label();
                let error = match refusal {
                    Refusal::Outside { offset, len } => Error::OutsideWindow { peer, offset, len },
                    Refusal::HolderLost => Error::HolderLost {
                        peer,
                        holder: String::from_utf8_lossy(payload.unplaced()).into(),
                    },
                };
                return self.on_answer(shared, key, |origin, operations| {
                    origin.results.on_refusal(operations, withheld, error)
                });
            }
            Body::Blocked { holder } => {
                self.channels[key].origin.blocker = Some(holder);
                return Ok(());
            }
        };
        self.on_request(
            shared,
            key,
            Request {
                link,
                flags,
                command,
                payload,
            },
        )
    }

    /// Has `take` handle an answer, unless all that awaited one has been failed.
    #[inline(always)]
    fn on_answer(
        &mut self,
        shared: &mut Shared,
        key: SlabKey,
        take: impl FnOnce(&mut Origin, &mut Operations) -> Handled,
    ) -> Handled {
        let channel = &mut self.channels[key];
        if shared.peers[channel.peer].failure().is_some() {
            return Ok(());
        }
        channel.origin.note_answer();
        take(&mut channel.origin, &mut shared.operations)?;
        if channel.origin.has_queued() {
            self.ready.list(key, channel, shared);
        }
        self.is_awaited = channel.origin.results.is_empty();
        Ok(())
    }

    #[inline(always)]
    fn on_request(
        &mut self,
        shared: &mut Shared,
        key: SlabKey,
        request: Request<Payload>,
    ) -> Handled {
        let channel = &mut self.channels[key];
        let window = &mut self.windows[channel.window];
        if let Some(mode) = request.flags.lock {
            if !matches!(channel.target.lock, Lock::Free)
                || matches!(request.payload, Payload::InPlace(_))
            {
                return Err("a second lock");
            }
            window.request_lock(key, channel, mode);
        }
        if let Lock::Awaited(_) = channel.target.lock {
            channel.target.park(request)?;
            if !self.contended.contains(&channel.window) {
                self.contended.push(channel.window);
            }
        } else {
            self.is_awaited = request.flags.wants_ack || request.flags.signal.is_some();
            channel
                .target
                .serve(&mut window.serving(&mut shared.operations.stats), request)?;
            if !channel.target.replies.is_empty() {
                self.ready.list(key, channel, shared);
                self.is_awaited = true;
            }
        }
        if !window.waiting.is_empty() {
            let window = channel.window;
            self.pass_lock(shared, window, false);
        }
        Ok(())
    }

    /// Whether somebody is likely to be waiting for what the last frame has brought about.
    #[inline(always)]
    pub fn take_is_awaited(&mut self) -> bool {
        std::mem::take(&mut self.is_awaited)
    }

    /// Where the `len` bytes of a frame's payload may be received in place.
    pub fn destination(
        &mut self,
        from: Endpoint,
        frame: &Frame,
        len: usize,
    ) -> Option<Destination<'_>> {
        let key = self.channel(frame.window, from)?.0;
        let channel = &mut self.channels[key];
        match &frame.body {
            Body::Access(flags, command) if flags.lock.is_none() => {
                channel
                    .target
                    .room(&self.windows[channel.window].exposure, command, len)
            }
            Body::Answer { .. } => channel.origin.results.room(len),
            _ => None,
        }
    }
}
