//! Finding each parameter's value among MCA variables, our environment and UCX's.

use crate::btl_tcp::{BTL_TCP_LISTS, BtlList};
use crate::param::{MCA_ENVIRONMENT_PREFIX, PML_PREFIX, Param, SPML_PREFIX};
use crate::syntax::tidy;
use crate::{Config, PARAMS, unknown};

/// The outcome of reading every parameter.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub config: Config,
    /// One line for each unknown name in the environment, with the nearest real one.
    pub warnings: Vec<String>,
    /// One for each parameter, in the order of [`PARAMS`].
    pub settings: Vec<Setting>,
}

impl Resolved {
    /// Adds the warnings for Open MPI's parameter files, given the value of one of [`FILE_LISTS`].
    ///
    /// [`FILE_LISTS`]: crate::FILE_LISTS
    pub fn check_files(&mut self, list: &str) {
        self.warnings.extend(unknown::warnings_for_files(list));
        // Open MPI 5.0's launcher has also copied the files into the environment.
        self.warnings.sort();
        self.warnings.dedup();
    }

    /// Where `devices` is unset, has TCP keep to the first of [`BTL_TCP_LISTS`] that the user or the site
    /// has set. `host(name)` gives such a variable's text.
    pub fn follow_btl_tcp(&mut self, mut host: impl FnMut(&'static str) -> Option<String>) {
        let is_unset =
            |setting: &Setting| setting.name == "devices" && setting.source == Source::Default;
        if self.settings.iter().any(is_unset) {
            self.config.devices.btl_list = (BTL_TCP_LISTS.into_iter())
                .find_map(|name| BtlList::parse(name, &host(name)?, &mut self.warnings));
        }
    }
}

/// The value in force of one parameter, in the parameter's own syntax.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub name: &'static str,
    pub value: String,
    pub source: Source,
}

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Default,
    /// The MCA variable of this name.
    Mca(String),
    /// The environment variable of this name, ours or UCX's.
    Environment(String),
}

/// A value that its parameter does not take. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid value {value:?} for {variable}; valid values: {valid}")]
pub struct ParamError {
    /// The name of the parameter, without a prefix.
    pub parameter: &'static str,
    variable: String,
    value: String,
    valid: String,
}

impl ParamError {
    /// Whether the value is an MCA variable's.
    pub fn is_from_mca(&self) -> bool {
        [PML_PREFIX, SPML_PREFIX]
            .iter()
            .any(|prefix| self.variable.starts_with(prefix))
    }
}

/// Reads every parameter from the first source that sets it: MCA, `RUCX_NAME`, UCX's variable.
///
/// `mca(name)` gives the text of `pml_rucx_NAME` if the user set it. An empty value counts as
/// unset, and a source that is overridden is not checked.
pub fn resolve(
    mca: &dyn Fn(&str) -> Option<String>,
    environment: &[(String, String)],
) -> Result<Resolved, ParamError> {
    let (config, settings) = Sources { mca, environment }.read(PARAMS)?;
    Ok(Resolved {
        config,
        warnings: unknown::warnings(environment),
        settings,
    })
}

/// Reads `priority` alone: a job that does not use rucx must not be stopped by the others.
pub fn priority(
    mca: &dyn Fn(&str) -> Option<String>,
    environment: &[(String, String)],
) -> Result<i32, ParamError> {
    let only = PARAMS.iter().filter(|param| param.name == "priority");
    let (config, _) = Sources { mca, environment }.read(only)?;
    Ok(config.priority)
}

struct Sources<'a> {
    mca: &'a dyn Fn(&str) -> Option<String>,
    environment: &'a [(String, String)],
}

impl Sources<'_> {
    fn read<'p>(
        &self,
        params: impl IntoIterator<Item = &'p Param>,
    ) -> Result<(Config, Vec<Setting>), ParamError> {
        let (mut config, mut settings) = (Config::default(), Vec::new());
        for param in params {
            let (value, source) = self.apply(param, &mut config)?;
            let name = param.name;
            settings.push(Setting {
                name,
                value,
                source,
            });
        }
        Ok((config, settings))
    }

    /// Returns the text that was assigned, and where it came from.
    fn apply(&self, param: &Param, config: &mut Config) -> Result<(String, Source), ParamError> {
        let refusal = |variable: &str, value: &str, valid: fn() -> String| ParamError {
            parameter: param.name,
            variable: variable.to_owned(),
            value: value.to_owned(),
            valid: valid(),
        };
        if let Some(value) = (self.mca)(param.name).as_deref().and_then(nonempty) {
            let name = self.mca_name(param, value);
            config
                .assign(param, value)
                .ok_or_else(|| refusal(&name, value, param.valid))?;
            return Ok((value.to_owned(), Source::Mca(name)));
        }
        let name = param.environment_variable();
        if let Some(value) = self.variable(&name) {
            config
                .assign(param, value)
                .ok_or_else(|| refusal(&name, value, param.valid))?;
            return Ok((value.to_owned(), Source::Environment(name)));
        }
        if let Some(fallback) = &param.fallback
            && let Some(value) = self.variable(fallback.variable)
        {
            let text = (fallback.translate)(value)
                .filter(|text| config.assign(param, text).is_some())
                .ok_or_else(|| refusal(fallback.variable, value, fallback.valid))?;
            return Ok((text, Source::Environment(fallback.variable.to_owned())));
        }
        Ok((param.default.to_owned(), Source::Default))
    }

    /// Open MPI merges the synonyms; only the environment still shows which was typed.
    fn mca_name(&self, param: &Param, value: &str) -> String {
        let typed = |name: &String| {
            self.variable(&format!("{MCA_ENVIRONMENT_PREFIX}{name}")) == Some(value)
        };
        let [pml, spml] = [PML_PREFIX, SPML_PREFIX].map(|prefix| prefix.to_owned() + param.name);
        if typed(&spml) && !typed(&pml) {
            spml
        } else {
            pml
        }
    }

    fn variable(&self, wanted: &str) -> Option<&str> {
        let (_, value) = self.environment.iter().find(|(name, _)| name == wanted)?;
        nonempty(value)
    }
}

fn nonempty(text: &str) -> Option<&str> {
    Some(tidy(text)).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::LinkKind;

    /// Calls `read` as the component does for a job started with these variables.
    fn with<T>(
        read: impl Fn(&dyn Fn(&str) -> Option<String>, &[(String, String)]) -> T,
        variables: &[(&str, &str)],
    ) -> T {
        let environment: Vec<_> = variables
            .iter()
            .map(|&(name, value)| (name.into(), value.into()))
            .collect();
        let mca = |name: &str| {
            let names =
                ["pml", "spml"].map(|framework| format!("OMPI_MCA_{framework}_rucx_{name}"));
            let found = variables
                .iter()
                .find(|(name, _)| names.iter().any(|mca| mca == name));
            found.map(|&(_, value)| value.to_owned())
        };
        read(&mca, &environment)
    }

    #[test]
    fn nothing_set_gives_the_defaults() {
        let Resolved {
            config, warnings, ..
        } = with(resolve, &[]).unwrap();
        assert_eq!(config, Config::default());
        assert!(warnings.is_empty());
        assert!(config.tls.contains(LinkKind::Shm) && config.single_copy && !config.stats);
        assert_eq!(
            (config.rndv_thresh, config.unexpected_budget),
            (None, 64 << 20)
        );
    }

    #[test]
    fn mca_beats_our_environment_which_beats_ucx() {
        let all = [
            ("OMPI_MCA_pml_rucx_rndv_thresh", "1k"),
            ("RUCX_RNDV_THRESH", " '2K'\r"),
            ("UCX_RNDV_THRESH", "intra:3k,inter:9k"),
        ];
        let found =
            [0, 1, 2, 3].map(|skip| with(resolve, &all[skip..]).unwrap().config.rndv_thresh);
        assert_eq!(found, [Some(1024), Some(2048), Some(3072), None]);
    }

    #[test]
    fn each_setting_names_its_source() {
        let variables = [
            ("OMPI_MCA_spml_rucx_stats", " 1\r"),
            ("RUCX_DEVICES", "lo"),
            ("UCX_TLS", "sm"),
        ];
        let settings = with(resolve, &variables).unwrap().settings;
        for (name, value, source) in [
            ("stats", "1", Source::Mca("spml_rucx_stats".into())),
            ("devices", "lo", Source::Environment("RUCX_DEVICES".into())),
            ("tls", "self,shm", Source::Environment("UCX_TLS".into())),
            ("sleep", "on", Source::Default),
        ] {
            let value = value.into();
            let expected = Setting {
                name,
                value,
                source,
            };
            assert!(settings.contains(&expected), "{expected:?}");
        }
    }

    #[test]
    fn empty_values_are_unset_and_overridden_ones_are_not_checked() {
        let variables = [
            ("OMPI_MCA_pml_rucx_tls", ""),
            ("RUCX_TLS", "shm"),
            ("UCX_TLS", "bad"),
        ];
        assert_eq!(
            with(resolve, &variables).unwrap().config.tls.to_string(),
            "shm"
        );
    }

    #[test]
    fn an_error_names_the_variable_as_typed_the_value_and_the_valid_ones() {
        for (variable, valid) in [
            ("OMPI_MCA_pml_rucx_tls", "self, shm, tcp, verbs"),
            ("OMPI_MCA_spml_rucx_verbose", "from 0 to 2"),
            ("RUCX_SHM_RING_SIZE", "from 16KiB to 16MiB"),
            ("UCX_TLS", "posix, sysv"),
            ("UCX_NET_DEVICES", "CIDR"),
            ("UCX_RNDV_THRESH", "intra:X"),
        ] {
            let message = with(resolve, &[(variable, "no such")])
                .unwrap_err()
                .to_string();
            let name = variable.trim_start_matches("OMPI_MCA_");
            assert!(message.starts_with(&format!("invalid value \"no such\" for {name};")));
            assert!(message.contains(valid), "{message}");
        }
    }

    #[test]
    fn each_unknown_name_is_reported_once() {
        let variables = [("RUCX_STAT", "1"), ("RUCX_SLEPE", "0"), ("RUCX_STAT", "0")];
        let Resolved {
            config, warnings, ..
        } = with(resolve, &variables).unwrap();
        assert_eq!((config, warnings.len()), (Config::default(), 2));
    }

    #[test]
    fn priority_ignores_mistakes_in_other_parameters() {
        assert_eq!(
            with(priority, &[("RUCX_TLS", "bad"), ("UCX_TLS", "bad")]),
            Ok(0)
        );
        assert_eq!(
            with(priority, &[("RUCX_TLS", "bad"), ("RUCX_PRIORITY", "60")]),
            Ok(60)
        );
        assert!(with(priority, &[("OMPI_MCA_pml_rucx_priority", "101")]).is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_is_accepted_or_refused_in_one_line(
            text in r#"(?s).{0,12}|[0-9.,:/^ kmib\[\]"\n]{0,12}"#,
        ) {
            let ours = PARAMS.iter().map(Param::environment_variable);
            let theirs = PARAMS.iter().filter_map(Param::ucx_variable).map(String::from);
            for variable in ours.chain(theirs) {
                if let Err(error) = with(resolve, &[(&variable, &text)]) {
                    let message = error.to_string();
                    prop_assert!(message.contains(&variable) && !message.contains(['\n', '\r']));
                }
            }
        }

        #[test]
        fn case_quotes_and_spaces_do_not_change_a_value(
            before in "[ \t]{0,2}", quote in "['\"]?", after in "[ \r\n]{0,2}", upper: bool,
        ) {
            for param in PARAMS {
                let value = if upper { param.default.to_uppercase() } else { param.default.to_lowercase() };
                let text = format!("{before}{quote}{value}{quote}{after}");
                let resolved = with(resolve, &[(&param.environment_variable(), &text)]);
                prop_assert_eq!(resolved.unwrap().config, Config::default());
            }
        }
    }
}
