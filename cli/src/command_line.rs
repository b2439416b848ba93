//! mpirun's command line, split far enough to tell its options from the programs' arguments.

use std::ffi::{OsStr, OsString};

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
struct Context {
    /// Each option with its values.
    options: Vec<Vec<OsString>>,
    program: Vec<OsString>,
}

/// An option's name, for mpirun takes it with one dash or two.
fn option_name(word: &OsStr) -> Option<&str> {
    let name = word.to_str()?.strip_prefix('-')?.trim_start_matches('-');
    (!name.is_empty()).then_some(name)
}

fn listed(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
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

    /// The value of the first option with this name.
    pub fn value(&self, wanted: &str) -> Option<&OsStr> {
        let mut options = self.contexts.iter().flat_map(|context| &context.options);
        let option = options.find(|option| option_name(&option[0]) == Some(wanted))?;
        option.get(1).map(OsString::as_os_str)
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

    /// Adds `-x NAME` for each program. It goes first, so that the user's `-x NAME=VALUE` wins.
    pub fn export(&mut self, name: &str) {
        for context in &mut self.contexts {
            context.options.insert(0, vec!["-x".into(), name.into()]);
        }
    }

    pub fn into_args(self) -> Vec<OsString> {
        let contexts = self.contexts.into_iter();
        let words = contexts.map(|context| [context.options.concat(), context.program].concat());
        words.collect::<Vec<_>>().join(&OsString::from(":"))
    }
}
