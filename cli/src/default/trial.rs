//! The settings that make rucx the default, tried on Open MPI before the file is touched.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tempfile::NamedTempFile;

use super::block::{self, Content, DEFAULT_SPML, PRIORITY};
use super::error::Error as DefaultError;
use super::selection::{self, FRAMEWORKS};
use crate::error::Error;
use crate::install::Installation;
use crate::open_mpi::{COMPONENT_PATH, Listing, OPAL_COMPONENT_PATH};
use crate::search_path;

/// The priority is above ob1's 20 and ucx's 51.
const OURS: [(&str, &str); 2] = [(PRIORITY, "60"), (DEFAULT_SPML, "on")];

type Setting = (&'static str, Vec<u8>);

/// A copy of a parameter file, which Open MPI reads in its place.
pub struct Trial<'a> {
    installation: &'a Installation,
    original: &'a Path,
    /// The file that it takes precedence over.
    beneath: Option<&'a Path>,
    copy: NamedTempFile,
}

impl<'a> Trial<'a> {
    pub fn new(
        installation: &'a Installation,
        original: &'a Path,
        beneath: Option<&'a Path>,
    ) -> Result<Self, Error> {
        let copy = NamedTempFile::new().map_err(DefaultError::Trial)?;
        Ok(Self {
            installation,
            original,
            beneath,
            copy,
        })
    }

    /// `content` with the settings added.
    pub fn complete(&self, content: &Content) -> Result<Vec<u8>, Error> {
        self.write(content.as_deref().unwrap_or_default())?;
        let (path, lists) = (self.path()?, self.lists()?);
        let ours = OURS.map(|(name, value)| (name, Vec::from(value)));
        let with_path_as = |name| {
            let settings = [&[(name, path.clone())], &ours[..], &lists].concat();
            let text = block::added(content, &settings);
            self.write(&text)?;
            self.check(&self.read("mca")?, "mca:base", COMPONENT_PATH, &path)?;
            Ok::<_, Error>(text)
        };
        // In files the name that comes first wins, and a line replaces only those of its own name.
        let text = with_path_as(OPAL_COMPONENT_PATH).or_else(|_| with_path_as(COMPONENT_PATH))?;

        for (framework, list) in &lists {
            self.check(
                &self.read(framework)?,
                &format!("{framework}:base"),
                framework,
                list,
            )?;
        }
        let Installation {
            open_mpi,
            components,
            ..
        } = self.installation;
        let listing = open_mpi.reading_with(&self.files(), components)?;
        for (name, value) in &ours {
            self.check(&listing, "pml:rucx", name, value)?;
        }
        Ok(text)
    }

    fn path(&self) -> Result<Vec<u8>, Error> {
        let listing = self.read("mca")?;
        let existing = search_path::listed(&listing)?.as_bytes().trim_ascii();
        let path = search_path::including(
            &self.installation.components,
            OsStrExt::from_bytes(existing),
        )?;
        match path.as_bytes().contains(&b'\n') {
            true => Err(Error::LineBreak("a parameter file", path)),
            false => Ok(path.into_encoded_bytes()),
        }
    }

    /// The lists of components that have to change.
    fn lists(&self) -> Result<Vec<Setting>, Error> {
        let mut lists = Vec::new();
        for (framework, stock) in FRAMEWORKS {
            if framework == "spml" && !self.installation.open_mpi.has_openshmem() {
                continue;
            }
            let key = format!("mca:{framework}:base:param:{framework}:value");
            let opened = selection::opened(framework, stock, &self.read(framework)?.text(&key)?);
            lists.extend(opened.map(|list| (framework, list.into_bytes())));
        }
        Ok(lists)
    }

    /// `owner` is the variable's framework and component.
    fn check(
        &self,
        listing: &Listing,
        owner: &str,
        name: &str,
        expected: &[u8],
    ) -> Result<(), Error> {
        let key = |field| format!("mca:{owner}:param:{name}:{field}");
        if listing.field(&key("value"))?.as_bytes() == expected {
            return Ok(());
        }
        let [copy, original] = [self.copy.path(), self.original].map(Path::to_string_lossy);
        Err(Error::Default(DefaultError::Overruled {
            file: self.original.into(),
            name: name.into(),
            value: listing.text(&key("value"))?,
            origin: listing.text(&key("source"))?.replace(&*copy, &original),
        }))
    }

    fn files(&self) -> Vec<&Path> {
        [self.copy.path()].into_iter().chain(self.beneath).collect()
    }

    fn read(&self, framework: &str) -> Result<Listing, Error> {
        self.installation.open_mpi.reading(&self.files(), framework)
    }

    fn write(&self, text: &[u8]) -> Result<(), DefaultError> {
        fs::write(&self.copy, text).map_err(DefaultError::Trial)
    }
}
