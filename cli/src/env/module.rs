//! A module file. It is in Tcl, which Lmod reads too.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::error::Error;
use crate::install;
use crate::open_mpi::{self, COMPONENT_PATH, OPAL_COMPONENT_PATH, OpenMpi};
use crate::preload::Addition;
use crate::search_path::{self, SYSTEM, USER};

/// For `module help`. Tcl and Lua both read it, so it has no quotation mark, bracket or dollar sign.
const HELP: &str = r#"proc ModulesHelp {} {
    puts stderr "Lets Open MPI find rucx, which carries the messages of MPI and OpenSHMEM jobs."
    puts stderr ""
    puts stderr "  rucx run -n 4 ./app           runs a job on rucx"
    puts stderr "  rucx compare -- -n 4 ./app    times it with rucx, ob1 and ucx"
    puts stderr "  rucx doctor                   checks the installation and this host"
    puts stderr ""
    puts stderr "Your own mpirun line needs --mca pml rucx. See also rucx --help."
}
"#;

/// Other users will load it, so it takes nothing from this one's environment or parameter file.
pub fn file(ompi: &OpenMpi, ours: &Path, additions: &[Addition]) -> Result<Vec<u8>, Error> {
    let site = ompi.reading(&[&ompi.site_file()?], "mca")?;
    let path = search_path::including(ours, search_path::listed(&site)?)?;
    let [plain, variable] = [COMPONENT_PATH, OPAL_COMPONENT_PATH].map(open_mpi::variable);
    let version = rucx_version::TEXT;

    let mut file = Vec::new();
    let mut line = |start: &str, value: &OsStr| {
        file.extend([start.as_bytes(), b" ", &quote(value)?, b"\n"].concat());
        Ok::<_, Error>(())
    };
    let summary = format!("rucx {version}: messaging components for Open MPI");
    line("#%Module1.0\nmodule-whatis", summary.as_ref())?;
    line("conflict", "rucx".as_ref())?;
    // The system's own directory is on PATH already, and in front it would hide other modules' Open MPI.
    let prefix = install::prefix()?;
    if prefix != Path::new("/usr") {
        line("prepend-path PATH", prefix.join("bin").as_ref())?;
    }
    for Addition { variable, entry } in additions {
        line(&format!("append-path {variable}"), entry)?;
    }
    line("set components", ours.as_ref())?;
    line("set search", &path)?;
    let rest = format!(
        "\
# This variable outranks the user's own, so it takes that in.
if {{[info exists env({plain})] && $env({plain}) ne \"\"}} {{
    set search \"$components:$env({plain}):{SYSTEM}:{USER}\"
}}
prepend-path {variable} $search
"
    );
    file.extend([&rest, HELP].concat().as_bytes());
    Ok(file)
}

fn quote(value: &OsStr) -> Result<Vec<u8>, Error> {
    let mut quoted = vec![b'"'];
    for &byte in value.as_bytes() {
        match byte {
            b'\n' | b'\r' => return Err(Error::LineBreak("a module file", value.into())),
            // Lmod copies the value into a string of Lua without escaping these.
            b'"' | b'\\' => return Err(Error::NotForLmod(value.into())),
            b'$' | b'[' | b']' => quoted.extend([b'\\', byte]),
            _ => quoted.push(byte),
        }
    }
    quoted.push(b'"');
    Ok(quoted)
}
