//! The kernel's lists of this process's mappings. Reading them takes no lock and allocates nothing, so
//! a forked child may.

use std::ffi::CStr;
use std::ops::{ControlFlow, Range};

use rustix::fs::{self, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::mm::MprotectFlags;

/// A line of `/proc/self/maps`.
pub struct Entry<'a> {
    pub range: Range<usize>,
    pub protection: MprotectFlags,
    pub is_shared: bool,
    pub offset: usize,
    /// Up to the first byte that is not UTF-8.
    pub path: &'a str,
}

impl<'a> Entry<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let number = |text| usize::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let rights = fields.next()?;
        let flags = [
            ('r', MprotectFlags::READ),
            ('w', MprotectFlags::WRITE),
            ('x', MprotectFlags::EXEC),
        ];
        Some(Self {
            range: number(start)?..number(end)?,
            protection: (flags.into_iter())
                .filter_map(|(letter, flag)| rights.contains(letter).then_some(flag))
                .collect(),
            is_shared: rights.ends_with('s'),
            offset: number(fields.next()?)?,
            path: fields.nth(2).unwrap_or_default().trim_start(),
        })
    }
}

/// Lines that are very long are cut short.
pub fn each_line(path: &CStr, mut visit: impl FnMut(&str) -> ControlFlow<()>) -> Result<(), Errno> {
    let file = fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?;
    let (mut chunk, mut line, mut len) = ([0u8; 1024], [0u8; 512], 0);
    loop {
        let count = io::retry_on_intr(|| io::read(&file, &mut chunk))?;
        for &byte in &chunk[..count] {
            if byte == b'\n' {
                let text = line[..std::mem::take(&mut len)].utf8_chunks().next();
                if visit(text.map_or("", |text| text.valid())).is_break() {
                    return Ok(());
                }
            } else if len < line.len() {
                line[len] = byte;
                len += 1;
            }
        }
        if count == 0 {
            return Ok(());
        }
    }
}

pub fn each_mapping(mut visit: impl FnMut(Entry)) -> Result<(), Errno> {
    each_line(c"/proc/self/maps", |line| {
        Entry::parse(line).map(&mut visit);
        ControlFlow::Continue(())
    })
}

/// What follows `name` on a line of a `status` file.
pub fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    let found = status.lines().find_map(|line| line.strip_prefix(name));
    found.map(str::trim)
}
