//! What two ends say before the first frame.
//!
//! The caller opens a lane's two connections, and sends a [`Hello`] with the callee's key on each.
//! The callee replies on the data connection, with a secret of its own that shows that the call has
//! reached the right process. Both ends may call at once, so only the leader, the end with the lower
//! name, picks among the calls: a lane opens when its reply carries a generation.

use std::io::IoSlice;

use rustix::io::Errno;

use super::socket;
use crate::address::Address;
use crate::system::Socket;

const KEY: usize = 16;
/// The key, then the role, rail, generation, call and the address's length.
const HELLO_HEAD: usize = KEY + 1 + 1 + 4 + 8 + 2;

/// A lane's connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// Carries nothing after the hello, so that the kernels can keep it alive.
    Watch,
    Data,
}

pub(super) struct Hello {
    pub role: Role,
    pub rail: u8,
    /// The last opening of this lane that the caller has seen.
    pub generation: u32,
    /// The same on both connections of one call.
    pub call: u64,
}

impl Hello {
    pub fn encode(&self, callee_key: &[u8; KEY], caller: &[u8]) -> Vec<u8> {
        let len = caller.len() as u16;
        [
            callee_key,
            &[self.role as u8, self.rail][..],
            &self.generation.to_le_bytes(),
            &self.call.to_le_bytes(),
            &len.to_le_bytes(),
            caller,
        ]
        .concat()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Reply {
    pub countersign: u64,
    /// Zero from the end that does not lead.
    pub generation: u32,
}

impl Reply {
    pub fn encode(self) -> Vec<u8> {
        [
            &self.countersign.to_le_bytes()[..],
            &self.generation.to_le_bytes(),
        ]
        .concat()
    }
}

/// Returns whether the bytes have left; false while the socket is still connecting.
pub(super) fn say(socket: &Socket, bytes: &[u8]) -> Result<bool, Errno> {
    match socket::send(socket, &[IoSlice::new(bytes)]) {
        Ok(len) if len == bytes.len() => Ok(true),
        // An empty socket takes this little whole, unless the host is out of memory.
        Ok(_) => Err(Errno::NOBUFS),
        Err(Errno::AGAIN) => Ok(false),
        Err(cause) => Err(cause),
    }
}

/// The part of a hello or reply that has come. No byte beyond it is read.
#[derive(Default)]
pub(super) struct Ear(Vec<u8>);

impl Ear {
    /// Returns whether `len` bytes are there.
    fn fill(&mut self, socket: &Socket, len: usize) -> Result<bool, Errno> {
        let mut room = [0; HELLO_HEAD + Address::MAX_LEN];
        while self.0.len() < len {
            match socket::receive(socket, &mut [], &mut room[..len - self.0.len()]) {
                Ok(0) => return Err(Errno::CONNRESET),
                Ok(got) => self.0.extend_from_slice(&room[..got]),
                Err(Errno::AGAIN) => return Ok(false),
                Err(Errno::INTR) => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(true)
    }

    /// Nothing of a hello is looked at before its key.
    pub fn hello(
        &mut self,
        socket: &Socket,
        key: &[u8; KEY],
    ) -> Result<Option<(Hello, Address)>, Errno> {
        if !self.fill(socket, HELLO_HEAD)? {
            return Ok(None);
        }
        // The time taken must not tell how many bytes were right.
        if self
            .0
            .iter()
            .zip(key)
            .fold(0, |all, (theirs, ours)| all | (theirs ^ ours))
            != 0
        {
            return Err(Errno::ACCESS);
        }
        let field = |at: usize, len: usize| {
            self.0[KEY + at..][..len]
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u64::from(byte))
        };
        let hello = Hello {
            role: if field(0, 1) == 0 {
                Role::Watch
            } else {
                Role::Data
            },
            rail: field(1, 1) as u8,
            generation: field(2, 4) as u32,
            call: field(6, 8),
        };
        let len = field(14, 2) as usize;
        if len > Address::MAX_LEN {
            return Err(Errno::MSGSIZE);
        }
        if !self.fill(socket, HELLO_HEAD + len)? {
            return Ok(None);
        }
        let address = Address::decode(&self.0[HELLO_HEAD..]).map_err(|_| Errno::PROTO)?;
        Ok(Some((hello, address)))
    }

    pub fn reply(&mut self, socket: &Socket) -> Result<Option<Reply>, Errno> {
        if !self.fill(socket, 8 + 4)? {
            return Ok(None);
        }
        let bytes = std::mem::take(&mut self.0);
        Ok(bytes
            .first_chunk()
            .zip(bytes.last_chunk())
            .map(|(countersign, generation)| Reply {
                countersign: u64::from_le_bytes(*countersign),
                generation: u32::from_le_bytes(*generation),
            }))
    }
}
