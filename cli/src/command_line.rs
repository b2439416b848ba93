//! mpirun's command line, split far enough to tell its options from the programs' arguments.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The options that take one value, in Open MPI 4.1 or 5.0, and those that take two.
const ONE_VALUE: &str = "add-host add-hostfile am amca app app-prefix arch bind-to c cartofile cf \
    cpu-list cpu-set cpus-per-proc cpus-per-rank debugger default-hostfile display dvm exec-agent \
    file forward-signals gpu-support h H help hnp host hostfile initial-errhandler launch-agent \
    machinefile map-by max-restarts max-vm-size memory-alloc-kinds n N np npernode npersocket \
    ompi-server output output-directory output-filename path personality pmix-prefix ppr prefix \
    preload-files pset rank-by rankfile report report-events report-pid report-uri rf rtos \
    runtime-options set-env spawn-timeout sstore-load stdin stream-buffering timeout tmpdir tune \
    unset-env wd wdir with-ft x xml-file xterm";
const TWO_VALUES: &str = "mca gmca omca gomca pmixmca gpmixmca prtemca append-env prepend-env";
/// Of those, the ones that set Open MPI's variables. PMIx has some of the same names.
const MCA_OPTIONS: &str = "mca gmca omca gomca";

const MPI_LAUNCHERS: &str = "mpirun mpiexec orterun";
const OPENSHMEM_LAUNCHERS: &str = "oshrun shmemrun";
/// Batch systems' own, which mpirun would start once for each rank.
const OTHER_LAUNCHERS: &str = "srun jsrun aprun";

/// The word with which a line that was copied from a job script starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Launcher {
    Mpi,
    OpenShmem,
    Other,
}

impl Launcher {
    /// Debian's names for Open MPI's launchers end in `.openmpi`.
    pub fn named(word: &OsStr) -> Option<Self> {
        let name = Path::new(word).file_name()?.to_str()?;
        let kinds = [
            (MPI_LAUNCHERS, Self::Mpi),
            (OPENSHMEM_LAUNCHERS, Self::OpenShmem),
            (OTHER_LAUNCHERS, Self::Other),
        ];
        let is_it = |(names, _): &(&str, Self)| listed(names, name.trim_end_matches(".openmpi"));
        Some(kinds.into_iter().find(is_it)?.1)
    }

    /// The launcher, if it was typed, and the rest. The error is one that is not Open MPI's.
    pub fn split(words: &[OsString]) -> Result<(Option<&OsString>, CommandLine), PathBuf> {
        match words.first().and_then(|word| Self::named(word)) {
            Some(Self::Other) => Err((&words[0]).into()),
            Some(_) => Ok((words.first(), CommandLine::parse(&words[1..]))),
            None => Ok((None, CommandLine::parse(words))),
        }
    }
}

/// The programs of a job, each with its options; never empty.
#[derive(Clone)]
pub struct CommandLine {
    contexts: Vec<Context>,
}

/// What stands between two `:`.
#[derive(Clone)]
pub struct Context {
    /// Each option with its values.
    options: Vec<Vec<OsString>>,
    /// The program, or a wrapper, and its arguments.
    pub program: Vec<OsString>,
}

/// An option's name, for mpirun takes it with one dash or two.
fn option_name(word: &OsStr) -> Option<&str> {
    let name = word.to_str()?.strip_prefix('-')?.trim_start_matches('-');
    (!name.is_empty()).then_some(name)
}

fn listed(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

fn is_one_of(option: &OsStr, names: &str) -> bool {
    option_name(option).is_some_and(|name| listed(names, name))
}

fn sets_mca(option: &[OsString], variable: &str) -> bool {
    matches!(option, [option, name, _] if is_one_of(option, MCA_OPTIONS) && name == variable)
}

fn is_export(option: &[OsString], variable: &str) -> bool {
    let names_it = |item: &OsString| item == variable || assigned(item, variable).is_some();
    option_name(&option[0]) == Some("x") && option.get(1).is_some_and(names_it)
}

/// The value in `NAME=VALUE`, if the word assigns to this variable.
pub fn assigned<'a>(word: &'a OsStr, variable: &str) -> Option<&'a OsStr> {
    let rest = word.as_bytes().strip_prefix(variable.as_bytes())?;
    rest.strip_prefix(b"=").map(OsStr::from_bytes)
}

/// The value of one of our own options that names a directory. Since the launcher's options may follow
/// it, the next of those would otherwise stand in for a value that was left out.
pub fn directory(typed: PathBuf) -> Result<PathBuf, String> {
    match typed.as_os_str().as_bytes() {
        [] => Err("a directory must follow it".into()),
        [b'-', ..] => Err(format!(
            "a directory must follow it, and {0} looks like an option; for a directory of that name, write ./{0}",
            typed.display()
        )),
        _ => Ok(rucx_params::expand_home(typed)),
    }
}

impl Context {
    fn parse(mut words: &[OsString]) -> Self {
        let mut options = Vec::new();
        while let Some(name) = words.first().and_then(|word| option_name(word)) {
            let values = if listed(TWO_VALUES, name) {
                2
            } else {
                listed(ONE_VALUE, name).into()
            };
            // Missing values are for mpirun to report.
            let (option, rest) = words.split_at(words.len().min(1 + values));
            options.push(option.to_vec());
            words = rest;
        }
        Self {
            options,
            program: words.to_vec(),
        }
    }

    /// The value of each option with this name.
    pub fn values(&self, wanted: &str) -> impl DoubleEndedIterator<Item = &OsStr> {
        self.options.iter().filter_map(move |option| {
            match option_name(&option[0])?.strip_prefix(wanted)? {
                "" => option.get(1).map(OsString::as_os_str),
                // 5.0 also takes `--name=value`.
                rest => rest.strip_prefix('=').map(OsStr::new),
            }
        })
    }

    /// The value of the first option with this name.
    pub fn value(&self, wanted: &str) -> Option<&OsStr> {
        self.values(wanted).next()
    }

    /// Whether it has `-x NAME` or `-x NAME=VALUE`.
    pub fn exports(&self, name: &str) -> bool {
        self.options.iter().any(|option| is_export(option, name))
    }

    pub fn remove_export(&mut self, name: &str) {
        self.options.retain(|option| !is_export(option, name));
    }

    /// Adds `-x ITEM` where, on 4.1, the user's `-x NAME=VALUE` wins over it.
    pub fn export_first(&mut self, item: impl Into<OsString>) {
        self.options.insert(0, vec!["-x".into(), item.into()]);
    }

    /// Adds `-x NAME=VALUE` where it wins over the user's.
    pub fn export_last(&mut self, assignment: OsString) {
        // Without a program, the last option may lack its value, and would take ours for it.
        if !self.program.is_empty() {
            self.options.push(vec!["-x".into(), assignment]);
        }
    }

    /// The `NAME[=VALUE]` of each `-x`, and of its like on 5.0.
    pub fn exported_items(&mut self) -> impl Iterator<Item = &mut OsString> {
        (self.options.iter_mut()).filter_map(|option| match &mut option[..] {
            [option, item] if is_one_of(option, "x set-env") => Some(item),
            _ => None,
        })
    }

    /// Each `NAME=VALUE` of a program that is written as `env NAME=VALUE... ./app`.
    pub fn wrapper_assignments(&mut self) -> impl Iterator<Item = &mut OsString> {
        let words = match &mut self.program[..] {
            [wrapper, words @ ..] if Path::new(wrapper).ends_with("env") => words,
            _ => &mut [],
        };
        (words.iter_mut()).take_while(|word| word.as_bytes().contains(&b'='))
    }

    /// The name and value of each MCA variable that an option sets.
    pub fn mca_settings(&mut self) -> impl Iterator<Item = (&OsStr, &mut OsString)> {
        (self.options.iter_mut()).filter_map(|option| match &mut option[..] {
            [option, name, value] if is_one_of(option, MCA_OPTIONS) => Some((&**name, value)),
            _ => None,
        })
    }

    fn mca_values(&mut self, wanted: &str) -> impl Iterator<Item = &mut OsString> {
        (self.mca_settings()).filter_map(move |(name, value)| (name == wanted).then_some(value))
    }
}

impl CommandLine {
    pub fn parse(args: &[OsString]) -> Self {
        Self {
            contexts: args.split(|word| word == ":").map(Context::parse).collect(),
        }
    }

    pub fn contexts(&self) -> &[Context] {
        &self.contexts
    }

    pub fn contexts_mut(&mut self) -> &mut [Context] {
        &mut self.contexts
    }

    pub fn has_program(&self) -> bool {
        self.contexts.iter().any(|it| !it.program.is_empty()) || self.application_file().is_some()
    }

    /// The lines of the file that `--app` names, if it is given.
    pub fn application_file(&self) -> Option<Vec<Context>> {
        let file = self
            .contexts
            .iter()
            .find_map(|context| context.value("app"))?;
        // A file that cannot be read is for mpirun to report. Reading a pipe would leave it nothing.
        let text = Path::new(file)
            .is_file()
            .then(|| fs::read(file).ok())
            .flatten();
        let text = String::from_utf8_lossy(text.as_deref().unwrap_or_default());
        let contexts = text.lines().map(|line| {
            let comment = ["#", "//"].iter().filter_map(|mark| line.find(mark)).min();
            let words = line[..comment.unwrap_or(line.len())].split_whitespace();
            Context::parse(&words.map(OsString::from).collect::<Vec<_>>())
        });
        Some(contexts.collect())
    }

    /// Takes an option without values off the line, and says whether it was there.
    pub fn remove_flag(&mut self, name: &str) -> bool {
        let mut found = false;
        for context in &mut self.contexts {
            let flags = context
                .options
                .extract_if(.., |option| option_name(&option[0]) == Some(name));
            found |= flags.count() > 0;
        }
        found
    }

    /// Takes an option with one value off the line, and returns its values. A missing one is empty.
    pub fn remove_option(&mut self, name: &str) -> Vec<OsString> {
        let is_it = |option: &mut Vec<OsString>| {
            option_name(&option[0]).and_then(|it| it.split('=').next()) == Some(name)
        };
        let contexts = self.contexts.iter_mut();
        let removed = contexts.flat_map(|context| context.options.extract_if(.., is_it));
        let value = |option: Vec<OsString>| {
            let joined = option_name(&option[0]).and_then(|it| it.split_once('='));
            let joined = joined.map(|(_, value)| OsString::from(value));
            joined.or(option.get(1).cloned()).unwrap_or_default()
        };
        removed.map(value).collect()
    }

    /// Every value that the line gives to an MCA variable.
    pub fn mca_values(&mut self, name: &str) -> impl Iterator<Item = &mut OsString> {
        self.contexts
            .iter_mut()
            .flat_map(move |context| context.mca_values(name))
    }

    /// Takes every setting of an MCA variable off the line, and returns the last value.
    pub fn remove_mca(&mut self, name: &str) -> Option<OsString> {
        let last = self.mca_values(name).last().cloned();
        for context in &mut self.contexts {
            context.options.retain(|option| !sets_mca(option, name));
        }
        last
    }

    /// Whether the variable is set before the first program, where it applies to the whole job.
    pub fn sets_for_job(&mut self, name: &str) -> bool {
        self.contexts[0].mca_values(name).next().is_some()
    }

    /// Sets an MCA variable for the whole job, unless the line does: mpirun refuses duplicates.
    pub fn set_default(&mut self, name: &str, value: impl Into<OsString>) {
        if !self.sets_for_job(name) {
            self.contexts[0]
                .options
                .insert(0, vec!["--mca".into(), name.into(), value.into()]);
        }
    }

    pub fn into_args(self) -> Vec<OsString> {
        let contexts = self.contexts.into_iter();
        let words = contexts.map(|context| [context.options.concat(), context.program].concat());
        words.collect::<Vec<_>>().join(&OsString::from(":"))
    }
}
