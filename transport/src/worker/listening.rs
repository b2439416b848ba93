//! Who can connect. A worker publishes all its addresses, but at first listens only within its host.

use super::Worker;
use crate::types::address::Address;
use crate::types::error::Error;

impl Worker {
    /// Lets peers on other hosts connect.
    pub fn listen_everywhere(&self) -> Result<(), Error> {
        self.core.lock().engine.link().listen_everywhere()
    }

    /// The same, if the worker with that address needs it to reach this one.
    pub fn expect_calls_from(&self, address: &[u8]) -> Result<(), Error> {
        let address = Address::decode(address)?;
        self.core.lock().engine.link().expect_calls_from(&address)
    }

    /// Whether those two have anything left to open.
    pub fn has_closed_ports(&self) -> bool {
        self.core.lock().engine.link().has_closed_ports()
    }
}
