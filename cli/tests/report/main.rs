//! `rucx report`, on files that the tests write.

mod files;
mod findings;
mod forms;
mod job;
mod sites;
