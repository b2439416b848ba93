//! mpirun's command line, split far enough to tell its options from the programs' arguments.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The options of Open MPI 4.1's mpirun that take one value, and those that take two.
const ONE_VALUE: &str = "am app bind-to c cartofile cf cpu-list cpu-set cpus-per-proc \
    cpus-per-rank debugger default-hostfile h H help hnp host hostfile launch-agent machinefile \
    map-by max-restarts max-vm-size n N np npernode npersocket ompi-server output-filename path \
    personality ppr prefix preload-files rank-by rankfile report-events report-pid report-uri rf \
    sstore-load stdin timeout tune wd wdir x xml-file xterm";
const TWO_VALUES: &str = "mca gmca";

/// The programs of a job, each with its options; never empty.
pub struct CommandLine {
    contexts: Vec<Context>,
}

/// What stands between two `:`.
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

/// The value in `NAME=VALUE`, if the word assigns to this variable.
pub fn assigned<'a>(word: &'a OsStr, variable: &str) -> Option<&'a OsStr> {
    let rest = word.as_bytes().strip_prefix(variable.as_bytes())?;
    rest.strip_prefix(b"=").map(OsStr::from_bytes)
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
        self.options
            .iter()
            .filter(move |option| option_name(&option[0]) == Some(wanted))
            .filter_map(|option| option.get(1).map(OsString::as_os_str))
    }

    /// The value of the first option with this name.
    pub fn value(&self, wanted: &str) -> Option<&OsStr> {
        self.values(wanted).next()
    }

    /// Adds `-x NAME` where the user's `-x NAME=VALUE` wins over it.
    pub fn export_first(&mut self, name: &str) {
        self.options.insert(0, vec!["-x".into(), name.into()]);
    }

    /// Adds `-x NAME=VALUE` where it wins over the user's.
    pub fn export_last(&mut self, assignment: OsString) {
        // Without a program, the last option may lack its value, and would take ours for it.
        if !self.program.is_empty() {
            self.options.push(vec!["-x".into(), assignment]);
        }
    }

    fn mca_values(&mut self, wanted: &str) -> impl Iterator<Item = &mut OsString> {
        self.options
            .iter_mut()
            .filter_map(move |option| match option.as_mut_slice() {
                [_, name, value] if name == wanted => Some(value),
                _ => None,
            })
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

    /// Every value that the line gives to an MCA variable.
    pub fn mca_values(&mut self, name: &str) -> impl Iterator<Item = &mut OsString> {
        self.contexts
            .iter_mut()
            .flat_map(move |context| context.mca_values(name))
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
