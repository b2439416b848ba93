//! What is timed, and how the client tells the server of it.
//!
//! The client sends an [`Order`] for each batch. The server answers when it is ready, with a key if
//! the test needs a region, and once more when it has checked the batch's bytes.

use std::fmt;

use clap::ValueEnum;

use super::aligned::Aligned;

pub const CONTROL: u32 = 0;
pub const DATA: u32 = 1;
const LARGEST: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Test {
    Tag,
    Stream,
    Put,
    Get,
    Atomic,
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("none is hidden").get_name())
    }
}

pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    (rucx_params::parse_bytes(text.trim()).filter(|size| (1..=LARGEST).contains(size)))
        .ok_or("a size is from 1 to 1g, such as 512, 64k or 2MiB")
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Case {
    pub test: Test,
    pub size: usize,
}

impl Case {
    /// Each test, or all if there is none, at each size in rising order.
    pub fn list(tests: &[Test], sizes: &[usize]) -> Vec<Self> {
        let mut sizes = sizes.to_vec();
        sizes.sort_unstable();
        sizes.dedup();
        let is_wanted = |test: &&Test| tests.is_empty() || tests.contains(test);
        let mut cases = Vec::new();
        for &test in Test::value_variants().iter().filter(is_wanted) {
            let sizes = if test == Test::Atomic {
                &[size_of::<u64>()]
            } else {
                &sizes[..]
            };
            cases.extend(sizes.iter().map(|&size| Self { test, size }));
        }
        cases
    }

    /// The bytes that travel. None is zero, which is what buffers start with.
    pub fn payload(self) -> Aligned {
        let mut bytes = Aligned::zeroed(self.size);
        (bytes.iter_mut().enumerate()).for_each(|(index, byte)| *byte = (index % 251) as u8 + 1);
        bytes
    }
}

/// One batch of operations. An empty message in its place ends the server.
#[derive(Clone, Copy)]
pub struct Order {
    pub case: Case,
    /// Each operation is complete before the next starts.
    pub is_serial: bool,
    pub count: u64,
}

impl Order {
    pub const LEN: usize = 32;

    pub fn encode(self) -> Vec<u8> {
        let Case { test, size } = self.case;
        let words = [test as u64, size as u64, self.is_serial.into(), self.count];
        words.map(u64::to_le_bytes).concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (&[test, size, is_serial, count], []) = bytes.as_chunks() else {
            return None;
        };
        let [test, size, is_serial, count] = [test, size, is_serial, count].map(u64::from_le_bytes);
        let case = Case {
            test: *Test::value_variants().get(test as usize)?,
            size: Some(size as usize).filter(|size| (1..=LARGEST).contains(size))?,
        };
        let is_serial = is_serial != 0;
        Some(Self {
            case,
            is_serial,
            count,
        })
    }
}
