//! Reads a parameter file, and replaces it in one step: jobs may be starting meanwhile.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::block::Content;
use super::error::Error;

/// Every user's jobs read the site's file.
const NEW_FILE_MODE: u32 = 0o644;

pub struct ParameterFile {
    /// With symbolic links followed, so that they stay links.
    target: PathBuf,
    is_link: bool,
    pub content: Content,
}

impl ParameterFile {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let unreadable = |error| Error::Read(path.into(), error);
        let target = match fs::canonicalize(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
                return Ok(Self {
                    target: path.into(),
                    is_link: false,
                    content: None,
                });
            }
            found => found.map_err(unreadable)?,
        };
        if !target.is_file() {
            return Err(Error::NotRegular(path.into()));
        }
        let bytes = fs::read(&target).map_err(unreadable)?;
        if bytes.contains(&0) {
            return Err(Error::NotText(path.into()));
        }
        Ok(Self {
            target,
            is_link: path.is_symlink(),
            content: Some(bytes),
        })
    }

    /// Returns whether that changed anything.
    pub fn replace(&self, content: &Content) -> Result<bool, Error> {
        if *content == self.content {
            return Ok(false);
        }
        if fs::metadata(&self.target).is_ok_and(|old| old.nlink() > 1) {
            return Err(Error::HardLinked(self.target.clone()));
        }
        let outcome = match content {
            Some(bytes) => self.write(bytes),
            // The link has been made since, and would dangle.
            None if self.is_link => self.write(b""),
            None => fs::remove_file(&self.target),
        };
        outcome.map_err(|error| Error::Write(self.target.clone(), error))?;
        Ok(true)
    }

    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        let directory = self.target.parent().unwrap_or(Path::new("."));
        // Opening it shows that it may be written, which renaming would not ask.
        let old = match self.content {
            Some(_) => Some(File::options().write(true).open(&self.target)?.metadata()?),
            None => fs::create_dir_all(directory).map(|()| None)?,
        };
        let mut new = NamedTempFile::with_prefix_in(".rucx-", directory)?;
        new.write_all(bytes)?;
        let mut permissions = Permissions::from_mode(NEW_FILE_MODE);
        if let Some(old) = old {
            fchown(&new, Some(old.uid()), Some(old.gid()))?;
            permissions = old.permissions();
        }
        new.as_file().set_permissions(permissions)?;
        new.as_file().sync_all()?;
        new.persist(&self.target)?;
        Ok(())
    }
}
