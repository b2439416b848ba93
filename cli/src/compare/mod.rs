//! `rucx compare`.

#[derive(clap::Args)]
pub struct Options {}

#[derive(Debug, thiserror::Error)]
#[error("`rucx compare` is not written yet")]
pub struct Error;

pub fn run(_: &Options) -> Result<(), Error> {
    Err(Error)
}
