//! The commands with which each kind of shell changes its environment.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use crate::error::Error;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Shell {
    /// Any POSIX shell, such as bash or zsh
    #[value(aliases = ["bash", "zsh", "ksh"])]
    Sh,
    /// csh or tcsh
    #[value(alias = "tcsh")]
    Csh,
    Fish,
}

pub struct Change {
    pub variable: String,
    /// `None` removes the variable.
    pub value: Option<OsString>,
}

impl Shell {
    pub fn script(self, changes: &[Change]) -> Result<Vec<u8>, Error> {
        // csh's backquotes join the lines.
        let (set, between, unset, end) = match self {
            Self::Sh => ("export ", "=", "unset ", "\n"),
            Self::Csh => ("setenv ", " ", "unsetenv ", ";\n"),
            Self::Fish => ("set -gx ", " ", "set -e ", "\n"),
        };
        let mut script = Vec::new();
        for Change { variable, value } in changes {
            match value {
                Some(value) => {
                    script.extend([set, variable, between].concat().as_bytes());
                    script.extend(self.quote(value)?);
                }
                None => script.extend([unset, variable].concat().as_bytes()),
            }
            script.extend(end.as_bytes());
        }
        Ok(script)
    }

    /// Single quotes, which end around each character that has a meaning between them.
    fn quote(self, value: &OsStr) -> Result<Vec<u8>, Error> {
        let special: &[u8] = match self {
            Self::Sh => b"'",
            Self::Csh => br"'\!",
            Self::Fish => br"'\",
        };
        let mut quoted = vec![b'\''];
        for &byte in value.as_bytes() {
            match byte {
                b'\n' if self == Self::Csh => return Err(Error::LineBreak("csh", value.into())),
                _ if special.contains(&byte) => quoted.extend([b'\'', b'\\', byte, b'\'']),
                _ => quoted.push(byte),
            }
        }
        quoted.push(b'\'');
        Ok(quoted)
    }
}
