//! What members tell each other outside any schedule: that they have waited long, or have failed.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::call::{Routine, Signature};
use super::failure::{Cause, Failure};
use super::party::Party;
use crate::datatype::{BlockMut, Buffer};
use crate::types::completion::{SendMode, Started, Status, Waiter};
use crate::types::envelope::Pattern;

pub enum News {
    /// The sender is in that call, and waits for these ranks to enter it.
    Waiting {
        number: u64,
        signature: Signature,
        absent: Vec<u32>,
    },
    Failed(Failure),
}

pub struct Notice {
    /// The group's.
    pub identity: u64,
    pub from: usize,
    pub news: News,
}

/// The absent ranks or the failure's text follow it.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Default)]
#[repr(C)]
struct Header {
    identity: u64,
    /// 0 for a failure.
    number: u64,
    len: u64,
    from: u32,
    root: u32,
    /// The routine, or the failure's cause.
    code: u64,
}

impl Notice {
    pub fn encode(&self) -> Box<[u8]> {
        let (identity, from) = (self.identity, self.from as u32);
        let mut header = Header {
            identity,
            from,
            ..Header::default()
        };
        let rest = match &self.news {
            News::Waiting {
                number,
                signature,
                absent,
            } => {
                (header.number, header.len, header.root) =
                    (*number, signature.len as u64, signature.root);
                header.code = signature.routine as u64;
                absent.as_bytes()
            }
            News::Failed(failure) => {
                header.code = failure.cause as u64;
                failure.text.as_bytes()
            }
        };
        [header.as_bytes(), rest].concat().into()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (header, rest) = Header::read_from_prefix(bytes).ok()?;
        let news = match header.number {
            0 => News::Failed(Failure {
                cause: *Cause::ALL.get(header.code as usize)?,
                text: String::from_utf8_lossy(rest).into(),
            }),
            number => News::Waiting {
                number,
                signature: Signature {
                    routine: *Routine::ALL.get(header.code as usize)?,
                    root: header.root,
                    len: header.len as usize,
                },
                absent: rest
                    .as_chunks()
                    .0
                    .iter()
                    .copied()
                    .map(u32::from_ne_bytes)
                    .collect(),
            },
        };
        let (identity, from) = (header.identity, header.from as usize);
        Some(Self {
            identity,
            from,
            news,
        })
    }
}

/// Sends a notice that nobody waits for.
pub fn tell(party: &Party, ranks: impl Iterator<Item = usize>, news: News) {
    let (identity, from, worker) = (
        party.members.identity(),
        party.layout.rank,
        &party.common.worker,
    );
    let (bytes, envelope) = (
        Notice {
            identity,
            from,
            news,
        }
        .encode(),
        party.envelope(party.kind.notice_tag()),
    );
    for to in ranks
        .filter(|&rank| rank != from)
        .filter_map(|rank| party.members.endpoint(rank).ok())
    {
        if let Started::Pending(send) = worker.send(
            to,
            envelope,
            Buffer::owning(bytes.clone()),
            SendMode::Standard,
            None,
        ) {
            worker.detach(send);
        }
    }
    worker.continue_in_background();
}

/// Receives a sequence's notices. Like any message, one may need several polls to arrive.
#[derive(Default)]
pub struct Inbox(Option<Box<(Waiter, Vec<u8>)>>);

impl Inbox {
    /// The oldest that is here.
    pub fn next(&mut self, party: &Party) -> Option<Notice> {
        let is_ours =
            |it: &Notice| it.identity == party.members.identity() && it.from < party.layout.size;
        std::iter::from_fn(|| self.next_bytes(party))
            .find_map(|bytes| Notice::decode(&bytes).filter(is_ours))
    }

    fn next_bytes(&mut self, party: &Party) -> Option<Vec<u8>> {
        let worker = &party.common.worker;
        let status = match &self.0 {
            Some(arriving) => arriving.0.take()?,
            None => {
                let pattern =
                    Pattern::new(party.context, None, Some(party.kind.notice_tag().encode()));
                let matched = worker.probe_and_match(pattern, None).ok()??;
                let (waiter, bytes) = &mut **self.0.insert(Box::new((
                    Waiter::new(),
                    vec![0; worker.message_of(&matched).len],
                )));
                // SAFETY: the box is not dropped before the receive has ended, and nothing else uses it.
                let (room, token) = unsafe {
                    (
                        BlockMut::new(bytes.as_mut_ptr(), bytes.len()),
                        waiter.token(),
                    )
                };
                worker
                    .receive_matched(matched, room.into(), Some(token))
                    .finished()?
            }
        };
        let (_, bytes) = *self.0.take()?;
        Some(if matches!(status, Status::Done(_)) {
            bytes
        } else {
            Vec::new()
        })
    }
}

impl Drop for Inbox {
    /// The engine may yet write a notice that is arriving.
    fn drop(&mut self) {
        std::mem::forget(self.0.take_if(|arriving| !arriving.0.is_done()));
    }
}
