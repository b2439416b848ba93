//! The side that gives the orders and holds the clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rucx::{Atomic, Endpoint, Fill, Link, RemoteRegion, Worker};

use super::aligned::{Aligned, Shared};
use super::case::{CONTROL, Case, DATA, Order, Test};
use super::error::Error;
use super::window;

/// A figure is the median of this many batches.
const BATCHES: u32 = 5;
/// Sends, puts or atomics under way at once.
const WINDOW: usize = 64;
const LONGEST_KEY: usize = 1024;

/// The figures of one case.
pub struct Row {
    pub case: Case,
    pub link: Link,
    /// Seconds: half a round trip for messages and streams, and a whole access otherwise.
    pub latency: f64,
    /// Operations a second, with many under way.
    pub rate: f64,
}

impl Row {
    /// Bytes a second.
    pub fn bandwidth(&self) -> f64 {
        self.rate * self.case.size as f64
    }
}

struct Client<'a> {
    worker: &'a Worker,
    server: &'a Endpoint,
    case: Case,
    payload: Shared,
    buffers: Vec<Aligned>,
    region: Option<RemoteRegion>,
    /// How often the server's counter has been raised.
    added: u64,
}

impl Client<'_> {
    fn one_by_one(&mut self, count: u64) -> Result<(), rucx::Error> {
        let Self {
            worker,
            server,
            payload,
            ..
        } = &*self;
        let (stream, payload) = (server.stream(), payload.clone());
        let payload = payload.as_ref();
        let (worker, server) = (*worker, *server);
        let buffer = self.buffers.last_mut().expect("there are buffers");
        match (self.case.test, &self.region) {
            (Test::Put, Some(region)) => (0..count).try_for_each(|_| {
                region.put(0, payload)?;
                worker.flush().wait().0.map(drop)
            }),
            (Test::Get, Some(region)) => (0..count).try_for_each(|_| region.get(0, buffer)),
            (_, Some(region)) => {
                (0..count).try_for_each(|_| region.atomic(0, Atomic::Add(1u64)).map(drop))
            }
            (Test::Stream, None) => (0..count).try_for_each(|_| {
                stream.send(payload)?;
                stream.receive(buffer, Fill::All).map(drop)
            }),
            (_, None) => (0..count).try_for_each(|_| {
                server.send(DATA, payload)?;
                worker.receive(Some(server), Some(DATA), buffer).map(drop)
            }),
        }
    }

    fn many_at_once(&mut self, count: u64) -> Result<(), rucx::Error> {
        let (stream, payloads) = (
            self.server.stream(),
            &mut vec![self.payload.clone(); WINDOW],
        );
        match (self.case.test, &self.region) {
            (Test::Put, Some(region)) => {
                window::run(count, payloads, |data| region.start_put(0, data))?
            }
            (Test::Get, Some(region)) => {
                window::run(count, &mut self.buffers, |buffer| {
                    region.start_get(0, buffer)
                })?;
            }
            (_, Some(region)) => window::run(count, &mut vec![0; WINDOW], |_| {
                region.start_atomic(0, Atomic::Add(1u64))
            })?,
            (Test::Stream, None) => window::run(count, payloads, |data| stream.start_send(data))?,
            (_, None) => window::run(count, payloads, |data| self.server.start_send(DATA, data))?,
        }
        let arrived = match self.region {
            Some(_) => self.worker.flush().wait().0,
            None => self.worker.receive(Some(self.server), Some(DATA), &mut []),
        };
        arrived.map(drop)
    }

    /// Runs one batch, and checks its bytes at both ends.
    fn time(&mut self, is_serial: bool, count: u64) -> Result<Duration, Error> {
        let (worker, server, case) = (self.worker, self.server, self.case);
        server.send(
            CONTROL,
            &Order {
                case,
                is_serial,
                count,
            }
            .encode(),
        )?;
        let mut key = [0; LONGEST_KEY];
        let len = worker.receive(Some(server), Some(CONTROL), &mut key)?.len;
        if len > 0 && self.region.is_none() {
            self.region = Some(server.open(&key[..len])?);
        }

        let start = Instant::now();
        if is_serial {
            self.one_by_one(count)
        } else {
            self.many_at_once(count)
        }?;
        let took = start.elapsed();

        self.added += count;
        let is_right_here = match (case.test, &self.region) {
            (Test::Atomic, Some(region)) => region.atomic(0, Atomic::Add(0u64))? == self.added,
            (Test::Put, _) => true,
            (Test::Tag | Test::Stream, _) if !is_serial => true,
            _ => self
                .buffers
                .last()
                .is_some_and(|last| **last == **self.payload.0),
        };
        if self.region.is_some() {
            server.send(DATA, &[])?;
        }
        let mut is_right_there = [0];
        worker.receive(Some(server), Some(CONTROL), &mut is_right_there)?;
        match is_right_here && is_right_there == [1] {
            true => Ok(took),
            false => Err(Error::WrongBytes(case.test)),
        }
    }

    /// Batches grow until they are long enough, which also warms everything up.
    fn seconds_each(&mut self, is_serial: bool, time: Duration) -> Result<f64, Error> {
        let mut count = 1;
        // The first batch may have to wait for a connection.
        self.time(is_serial, count)?;
        while self.time(is_serial, count)? < time / (2 * BATCHES) {
            count *= 2;
        }
        let batches = (0..BATCHES).map(|_| self.time(is_serial, count));
        let mut batches = batches.collect::<Result<Vec<_>, _>>()?;
        batches.sort();
        Ok(batches[batches.len() / 2].as_secs_f64() / count as f64)
    }
}

pub fn measure(
    worker: &Worker,
    server: &Endpoint,
    case: Case,
    time: Duration,
) -> Result<Row, Error> {
    let mut client = Client {
        worker,
        server,
        case,
        payload: Shared(Arc::new(case.payload())),
        buffers: window::receive_buffers(case.size),
        region: None,
        added: 0,
    };
    let one_by_one = client.seconds_each(true, time)?;
    let trips = if client.region.is_some() { 1.0 } else { 2.0 };
    Ok(Row {
        case,
        latency: one_by_one / trips,
        rate: 1.0 / client.seconds_each(false, time)?,
        link: server.link().ok_or(Error::Stranger)?,
    })
}

pub fn dismiss(worker: &Worker, server: &Endpoint) -> Result<(), Error> {
    server.send(CONTROL, &[])?;
    Ok(worker.close().wait().0.map(drop)?)
}
