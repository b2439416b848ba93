//! `rucx env`.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;

use crate::error::Error;
use crate::{install, open_mpi, search_path};

pub fn print_exports() -> Result<(), Error> {
    let ours = install::components()?;
    let path = search_path::including(&ours, &open_mpi::configured_component_path()?)?;
    let name = open_mpi::variable(open_mpi::COMPONENT_PATH);
    // Between single quotes, a POSIX shell gives a meaning to no character but the quote.
    let pieces: Vec<_> = path.as_bytes().split(|&byte| byte == b'\'').collect();
    let quoted = pieces.join(&br"'\''"[..]);
    let line = [b"export ", name.as_bytes(), b"='", &quoted, b"'\n"].concat();
    io::stdout().write_all(&line).map_err(Error::Output)
}
