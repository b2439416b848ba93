//! Handing active messages to Java.

use rucx::ActiveMessage;

use crate::events::Arrival;
use crate::failure::Result;
use crate::memory;
use crate::table::{Handle, Table};

/// A handler reads the bytes by their address, perhaps while its worker is being closed. So it gets a
/// copy that the worker does not own. A message whose data is still to be fetched goes into `offers`.
pub fn hand_over(
    message: Box<ActiveMessage>,
    connection: Handle,
    offers: &mut Table<Box<ActiveMessage>>,
) -> Result<Arrival> {
    Ok(Arrival {
        id: message.id(),
        connection,
        block: memory::join(message.data().unwrap_or_default(), message.header())?,
        header_len: message.header().len(),
        len: message.len(),
        offer: message.data().is_none().then(|| offers.insert(message)),
    })
}
