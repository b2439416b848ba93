//! Messages of several lines, whose length does not grow with what they list.

use std::fmt::Display;

use rucx::raw::Worker;
use rucx_ompi::process;

/// The heading of what a blocked call needs.
pub const WAITS_FOR: &str = "waits for";
/// The entries that a list shows before it only counts.
const SHOWN: usize = 6;

/// The first few different items, each with how often it came, and a count of the rest.
pub struct Shortlist<T> {
    shown: Vec<(T, usize)>,
    others: usize,
}

impl<T> Default for Shortlist<T> {
    fn default() -> Self {
        Self {
            shown: Vec::new(),
            others: 0,
        }
    }
}

impl<T: PartialEq> Shortlist<T> {
    pub fn add(&mut self, item: T) {
        if let Some((_, count)) = self.shown.iter_mut().find(|(shown, _)| *shown == item) {
            *count += 1;
        } else if self.shown.len() < SHOWN {
            self.shown.push((item, 1));
        } else {
            self.others += 1;
        }
    }

    /// How many were added.
    pub fn total(&self) -> usize {
        self.others + self.shown.iter().map(|(_, count)| count).sum::<usize>()
    }

    pub fn shown(&self) -> impl Iterator<Item = &T> {
        self.shown.iter().map(|(item, _)| item)
    }

    /// The items in one line.
    pub fn joined(&self, describe: impl Fn(&T) -> String) -> String {
        let shown = self.shown().map(describe).collect::<Vec<_>>().join(", ");
        match self.others {
            0 => shown,
            others => format!("{shown} and {others} more"),
        }
    }
}

impl<T: PartialEq> FromIterator<T> for Shortlist<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::default();
        items.into_iter().for_each(|item| list.add(item));
        list
    }
}

/// Such as "1 byte" or "2 bytes".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The lines below a headline.
#[derive(Default)]
pub struct Report {
    lines: Vec<String>,
}

impl Report {
    pub fn line(&mut self, heading: &str, text: impl Display) {
        self.lines.push(format!("{heading}: {text}"));
    }

    /// A line for each item that is shown, and one for the rest.
    pub fn list<T>(&mut self, heading: &str, list: &Shortlist<T>, describe: impl Fn(&T) -> String) {
        for (item, count) in &list.shown {
            match count {
                1 => self.line(heading, describe(item)),
                _ => self.line(heading, format_args!("{count} x {}", describe(item))),
            }
        }
        if list.others > 0 {
            self.line(heading, format_args!("{} more", list.others));
        }
    }

    /// Says where the processes with these names run, for whoever wants to attach a debugger.
    pub fn list_peers(&mut self, mut names: Vec<u64>, worker: &Worker) {
        names.sort_unstable();
        names.dedup();
        let label = |name| worker.label_of(name);
        let labels: Shortlist<_> = names.into_iter().filter_map(label).collect();
        if labels.total() > 0 {
            self.line("peers", labels.joined(String::clone));
        }
    }

    pub fn into_lines(self) -> Vec<String> {
        self.lines
    }

    pub fn print(&self, headline: impl Display) {
        let lines = self.lines.iter().map(|line| format!("  {line}"));
        process::warn_in_lines(&Vec::from_iter(
            [headline.to_string()].into_iter().chain(lines),
        ));
    }
}
