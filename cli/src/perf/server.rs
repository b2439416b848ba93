//! The side that does as it is told.

use rucx::{Endpoint, Fill, Region, Worker};

use super::aligned::Aligned;
use super::case::{CONTROL, Case, DATA, Order, Test};
use super::error::Error;
use super::window;

/// What lasts from one batch of a case to the next, so that only the first meets cold memory.
struct Fixture {
    case: Case,
    payload: Aligned,
    buffers: Vec<Aligned>,
    region: Option<Region>,
}

impl Fixture {
    fn new(worker: &Worker, case: Case) -> Result<Self, Error> {
        let has_region = !matches!(case.test, Test::Tag | Test::Stream);
        let region = has_region.then(|| worker.register(case.size)).transpose()?;
        let payload = case.payload();
        if let (Test::Get, Some(region)) = (case.test, &region) {
            region.write(0, &payload)?;
        }
        let buffers = window::receive_buffers(case.size);
        Ok(Self {
            case,
            payload,
            buffers,
            region,
        })
    }

    /// Does the server's part of a batch. The last buffer then holds the last bytes that came.
    fn take_part(&mut self, worker: &Worker, client: &Endpoint, order: Order) -> Result<(), Error> {
        let (stream, buffers) = (client.stream(), &mut self.buffers);
        let last = buffers.last_mut().expect("there are buffers");
        match (order.case.test, order.is_serial) {
            (Test::Tag, true) => (0..order.count).try_for_each(|_| {
                worker.receive(Some(client), Some(DATA), last)?;
                client.send(DATA, &self.payload)
            })?,
            (Test::Tag, false) => window::run(order.count, buffers, |buffer| {
                worker.start_receive(Some(client), Some(DATA), buffer)
            })?,
            (Test::Stream, true) => (0..order.count).try_for_each(|_| {
                stream.receive(last, Fill::All)?;
                stream.send(&self.payload)
            })?,
            (Test::Stream, false) => {
                (0..order.count).try_for_each(|_| stream.receive(last, Fill::All).map(drop))?;
            }
            // Accesses are served while this waits to hear that they are over.
            (Test::Put | Test::Get | Test::Atomic, _) => {
                worker.receive(Some(client), Some(DATA), &mut [])?;
                let region = self.region.as_ref().expect("these tests have one");
                return Ok(region.read(0, last)?);
            }
        }
        if !order.is_serial {
            client.send(DATA, &[])?;
        }
        Ok(())
    }
}

pub fn serve(worker: &Worker, client: &Endpoint) -> Result<(), Error> {
    let mut kept: Option<Fixture> = None;
    loop {
        let mut text = [0; Order::LEN];
        let len = worker.receive(Some(client), Some(CONTROL), &mut text)?.len;
        if len == 0 {
            return Ok(worker.close().wait().0.map(drop)?);
        }
        let order = Order::decode(&text[..len]).ok_or(Error::Stranger)?;
        let mut fixture = match kept.take().filter(|kept| kept.case == order.case) {
            Some(fixture) => fixture,
            None => Fixture::new(worker, order.case)?,
        };
        client.send(
            CONTROL,
            fixture.region.as_ref().map_or(&[][..], Region::key),
        )?;
        fixture.take_part(worker, client, order)?;
        // The client checks the counter of the atomics.
        let is_right = order.case.test == Test::Atomic
            || (fixture.buffers.last()).is_some_and(|last| **last == *fixture.payload);
        client.send(CONTROL, &[u8::from(is_right)])?;
        kept = Some(fixture);
    }
}
