//! Questions to an installation of Open MPI.

use std::cell::OnceCell;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, io};

use crate::error::{Error, is_bare};
use crate::series::Series;

pub const MPIRUN: &str = "mpirun";
pub const OSHRUN: &str = "oshrun";
const OMPI_INFO: &str = "ompi_info";
const OSHMEM_INFO: &str = "oshmem_info";
pub const COMPONENT_PATH: &str = "mca_base_component_path";
/// The same variable under its project's name, which wins in the environment. Open MPI 5.0's mpirun
/// gives the other to PMIx too, which warns of every file there, and no setting that prevents this is
/// safe for the PMIx inside Open MPI 4.1. So this is the name for whatever outlasts one job.
pub const OPAL_COMPONENT_PATH: &str = "opal_mca_base_component_path";
pub const ENV_LIST: &str = "mca_base_env_list";
pub const ENV_LIST_DELIMITER: &str = "mca_base_env_list_delimiter";
/// What an MCA variable's name starts with in the environment.
pub const MCA_PREFIX: &str = "OMPI_MCA_";

/// The environment variable that sets an MCA variable.
pub fn variable(mca_name: &str) -> String {
    format!("{MCA_PREFIX}{mca_name}")
}

/// An Open MPI of a series that rucx supports.
pub struct OpenMpi {
    /// A name to look up in `PATH`, or a path.
    pub launcher: PathBuf,
    pub version: String,
    pub series: Series,
    base: OnceCell<Listing>,
}

impl OpenMpi {
    pub fn of(launcher: impl Into<PathBuf>) -> Result<Self, Error> {
        let launcher = launcher.into();
        // With a path that lacks Open MPI's own components, mpirun does not even know `--version`.
        let output = ask(Command::new(&launcher)
            .arg("--version")
            .env_remove(variable(COMPONENT_PATH))
            .env_remove(variable(OPAL_COMPONENT_PATH)))?;
        if String::from_utf8_lossy(&output.stderr).contains(r#"unknown option "--version""#) {
            return Err(Error::PathInFile(launcher));
        }
        let text = String::from_utf8_lossy(&output.stdout);
        let Some(version) = ["(Open MPI) ", "(OpenRTE) "]
            .iter()
            .find_map(|mark| text.split_once(mark)?.1.split_whitespace().next())
        else {
            return Err(Error::OtherMpi(
                launcher,
                first_line(&[output.stdout, output.stderr].concat()),
            ));
        };
        let Some(series) = Series::of(version) else {
            return Err(Error::OtherSeries(launcher, version.into()));
        };
        Ok(Self {
            launcher,
            version: version.into(),
            series,
            base: OnceCell::new(),
        })
    }

    /// The value that the user or the site has given to a variable of `mca_base`, or to `osc`, if any.
    pub fn configured(&self, mca_name: &str) -> Result<Option<OsString>, Error> {
        match env::var_os(variable(&format!("opal_{mca_name}"))) {
            None => self.configured_beneath(mca_name),
            value => Ok(value),
        }
    }

    /// The same, as it would be without the project's name for it in the environment.
    pub fn configured_beneath(&self, mca_name: &str) -> Result<Option<OsString>, Error> {
        if let Some(value) = env::var_os(variable(mca_name)) {
            return Ok(Some(value));
        }
        let framework = mca_name.split('_').next().unwrap_or_default();
        let key = format!("mca:{framework}:base:param:{mca_name}");
        let field = |name| self.base()?.field(&format!("{key}:{name}"));
        if field("source")? == "default" {
            return Ok(None);
        }
        Ok(Some(field("value")?.to_owned()))
    }

    /// The value of a variable of `mca_base`, which may be its default.
    pub fn value(&self, mca_name: &str) -> Result<String, Error> {
        (self.base()?).text(&format!("mca:mca:base:param:{mca_name}:value"))
    }

    /// `libdir` for the libraries, `pkglibdir` for the components, or `sysconfdir` for the site's files.
    pub fn directory(&self, name: &str) -> Result<PathBuf, Error> {
        Ok(self.base()?.field(&format!("path:{name}"))?.into())
    }

    /// The version of the `ompi_info` that answers these questions.
    pub fn version_of_tools(&self) -> Result<String, Error> {
        let output = ask(&mut self.ompi_info("--version"))?;
        let banner = first_line(&output.stdout);
        Ok(banner.trim_start_matches("Open MPI v").to_owned())
    }

    /// An `oshrun` further along `PATH` may belong to another Open MPI.
    pub fn has_openshmem(&self) -> bool {
        Self::of(OSHRUN).is_ok_and(|other| other.version == self.version)
    }

    /// Has Open MPI load the rucx in this directory, and no other component from a file.
    pub fn pml_parameters(&self, components: &Path) -> Result<Listing, Error> {
        // It finds out whether this Open MPI loads components at all.
        self.base()?;
        let mut question = self.ompi_info("--param pml all");
        question
            .env(variable(COMPONENT_PATH), components)
            .env(variable("mca_base_component_show_load_errors"), "1")
            // rucx's loader then says why it has stepped aside.
            .env(variable("pml_base_verbose"), "1");
        let listing = Listing(ask(&mut question)?);
        match listing.field("mca:pml:rucx") {
            Ok(_) => Ok(listing),
            Err(_) => Err(Error::NotLoaded(components.into(), listing.complaint())),
        }
    }

    /// Those of btl/tcp, whether or not jobs load it.
    pub fn btl_tcp_parameters(&self) -> Result<Listing, Error> {
        let mut question = self.ompi_info("--param btl tcp");
        ask(question.env_remove(variable(COMPONENT_PATH))).map(Listing)
    }

    /// All of MPI's components and parameters. Asked for several frameworks, it lists only the first.
    pub fn everything(&self) -> Result<Listing, Error> {
        ask(&mut self.ompi_info("--all")).map(Listing)
    }

    /// All of OpenSHMEM's.
    pub fn everything_of_openshmem(&self) -> Result<Listing, Error> {
        ask(&mut self.tool(OSHMEM_INFO, "--all")).map(Listing)
    }

    /// The parameter file for all users of this Open MPI.
    pub fn site_file(&self) -> Result<PathBuf, Error> {
        Ok(self
            .directory("sysconfdir")?
            .join("openmpi-mca-params.conf"))
    }

    /// What these parameter files alone make of a framework's variables. Of two files, the first wins.
    pub fn reading(&self, files: &[&Path], framework: &str) -> Result<Listing, Error> {
        let mut question = self.about_files(files, framework);
        ask(question.env(variable("mca_base_component_disable_dlopen"), "1")).map(Listing)
    }

    /// The same for the PML framework, with the rucx in this directory loaded.
    pub fn reading_with(&self, files: &[&Path], components: &Path) -> Result<Listing, Error> {
        ask(self
            .about_files(files, "pml")
            .env(variable(COMPONENT_PATH), components))
        .map(Listing)
    }

    fn about_files(&self, files: &[&Path], framework: &str) -> Command {
        let tool = if framework == "spml" {
            OSHMEM_INFO
        } else {
            OMPI_INFO
        };
        let mut question = self.tool(tool, &format!("--param {framework} all"));
        for (name, _) in env::vars_os() {
            if name.as_bytes().starts_with(MCA_PREFIX.as_bytes()) {
                question.env_remove(name);
            }
        }
        let files: Vec<_> = files.iter().map(|file| file.as_os_str()).collect();
        question.env(
            variable("mca_base_param_files"),
            files.join(OsStr::new(",")),
        );
        question
    }

    /// Only Open MPI knows which parameter files it reads. It is slow to answer, so it is asked once.
    fn base(&self) -> Result<&Listing, Error> {
        if let Some(listing) = self.base.get() {
            return Ok(listing);
        }
        let mut question = self.ompi_info(
            "--config --path libdir --path pkglibdir --path sysconfdir --param mca base --param osc all",
        );
        // Loading every component would take most of its time.
        question
            .env(variable("mca_base_component_disable_dlopen"), "1")
            .env_remove(variable(COMPONENT_PATH));
        let listing = Listing(ask(&mut question)?);
        if listing.field("option:dlopen").is_ok_and(|has| has == "no") {
            return Err(Error::NoDlopen);
        }
        Ok(self.base.get_or_init(|| listing))
    }

    fn ompi_info(&self, question: &str) -> Command {
        self.tool(OMPI_INFO, question)
    }

    fn tool(&self, name: &str, question: &str) -> Command {
        let beside_launcher = self.launcher.with_file_name(name);
        let mut command = match beside_launcher.exists() {
            true => Command::new(beside_launcher),
            false => Command::new(name),
        };
        command
            .args(question.split(' '))
            .args(["--level", "9", "--parsable"])
            .env_remove(variable(OPAL_COMPONENT_PATH))
            // UCX, where libmpi is linked with it, would spin while it patches the C library.
            .env("UCX_MEM_EVENTS", "no");
        command
    }
}

/// What `ompi_info --parsable` has printed.
pub struct Listing(Output);

impl Listing {
    /// The rest of the line that starts with `key` and a colon.
    pub fn field(&self, key: &str) -> Result<&OsStr, Error> {
        let mut lines = self.0.stdout.split(|&byte| byte == b'\n');
        let value = lines
            .find_map(|line| line.strip_prefix(key.as_bytes())?.strip_prefix(b":"))
            .ok_or_else(|| Error::NotReported(key.into(), self.complaint()))?;
        // Only a value that holds a colon is put in quotes.
        let unquoted = (value.strip_prefix(b"\""))
            .and_then(|rest| rest.strip_suffix(b"\""))
            .filter(|inner| inner.contains(&b':'));
        Ok(OsStr::from_bytes(unquoted.unwrap_or(value)))
    }

    pub fn text(&self, key: &str) -> Result<String, Error> {
        Ok(self.field(key)?.to_string_lossy().into_owned())
    }

    /// A framework's list of components, which is empty unless somebody has set it.
    pub fn selection(&self, framework: &str) -> Result<String, Error> {
        self.text(&format!("mca:{framework}:base:param:{framework}:value"))
    }

    pub fn has_component(&self, framework: &str, name: &str) -> bool {
        self.field(&format!("mca:{framework}:{name}")).is_ok()
    }

    /// What it said on standard error, preferably about rucx.
    fn complaint(&self) -> String {
        let text = String::from_utf8_lossy(&self.0.stderr);
        let about_rucx = text.lines().find(|line| line.contains("rucx"));
        first_line(about_rucx.unwrap_or(&text).as_bytes())
    }
}

pub fn launch_error(program: &Path, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound if program == Path::new(OSHRUN) => Error::NoOshrun,
        io::ErrorKind::NotFound if is_bare(program) => Error::NoOpenMpi(program.into()),
        _ => Error::Launch(program.into(), error),
    }
}

fn ask(command: &mut Command) -> Result<Output, Error> {
    let output = command.output();
    output.map_err(|error| launch_error(command.get_program().as_ref(), error))
}

fn first_line(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let line = text
        .lines()
        .find(|line| line.contains(char::is_alphanumeric));
    line.unwrap_or("nothing").trim().to_owned()
}
