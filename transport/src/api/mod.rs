//! The public, safe face of the engine.

mod buffer;
mod callbacks;
mod dial;
mod driver;
mod endpoint;
mod error;
mod handshake;
mod link;
mod listener;
mod outcome;
mod region;
mod request;
mod secret;
mod slot;
mod stream;
mod worker;

pub use buffer::{Datatype, Sink, Source, Typed};
pub use endpoint::Endpoint;
pub use error::{Error, ErrorKind};
pub use link::{Capabilities, Link};
pub use listener::Listener;
pub use outcome::{Outcome, PeerId, Status};
pub use region::{Atomic, Region, RemoteRegion, Word};
pub use request::{Request, Watch};
pub use stream::{Fill, Fragment, Stream};
pub use worker::Worker;
