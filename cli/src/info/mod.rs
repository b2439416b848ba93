//! `rucx info`.

mod facts;
mod json;
mod text;

use self::facts::Facts;
use crate::error::Error;
use crate::output;

/// `ranks` is the number on this host, and at least 1.
pub fn print(ranks: usize, is_timed: bool, as_json: bool) -> Result<(), Error> {
    let facts = Facts::gather(ranks, is_timed)?;
    output::print(match as_json {
        true => json::render(&facts),
        false => text::render(&facts),
    })
}
