//! Why an operation failed.

/// How far a call to a listener got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DialFailure {
    Unanswered,
    WrongSecret,
    Rejected,
}

/// A failure, with the peer, link and cause that a user needs to act on it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot reach {peer}: {cause}")]
    Unreachable { peer: String, cause: String },
    #[error("lost {peer} on link {link}: {cause}")]
    PeerLost {
        peer: String,
        link: &'static str,
        cause: String,
    },
    #[error("{peer} will never receive this message: it dropped the context or shut down")]
    Declined { peer: String },
    #[error("the receiver has barred this message, with code {code}")]
    Revoked { code: i32 },
    #[error("{peer} broke the wire protocol: {cause}")]
    Protocol { peer: String, cause: &'static str },
    #[error("a peer speaks wire version {theirs} and this process {ours}: run one rucx release")]
    Version { ours: u16, theirs: u16 },
    #[error("a peer's address is malformed")]
    BadAddress,
    #[error("a region's key is malformed")]
    BadKey,
    #[error("{len} bytes at offset {offset} do not fit a region of {region} bytes")]
    OutOfBounds {
        offset: usize,
        len: usize,
        region: usize,
    },
    #[error("the word at offset {offset} is not aligned")]
    Misaligned { offset: usize },
    #[error(
        "{peer} refused an access: its region is gone, too short or read-only, or the word is not aligned"
    )]
    Refused { peer: String },
    #[error(
        "{peer} refused an access to {len} bytes at {offset:#x}, which is outside the memory of its window"
    )]
    OutsideWindow {
        peer: String,
        offset: usize,
        len: usize,
    },
    #[error("{peer} cannot grant the lock of its window: it has lost {holder}, which holds that")]
    HolderLost { peer: String, holder: String },
    #[error("cannot dial {to}: {cause}")]
    Dial {
        to: std::net::SocketAddr,
        failure: DialFailure,
        cause: String,
    },
    #[error("a header of {len} bytes is above the limit of {limit}")]
    LongHeader { len: usize, limit: usize },
    #[error("the endpoint has been closed")]
    EndpointClosed,
    #[error("the connection to that peer has ended")]
    Forgotten,
    #[error("the endpoint is another worker's")]
    ForeignEndpoint,
    #[error("the worker has been closed")]
    WorkerClosed,
    #[error("the stream has been finished")]
    StreamFinished,
    #[error("the stream ends with {len} bytes of an element of {element}")]
    PartialElement { len: usize, element: usize },
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: String },
}
