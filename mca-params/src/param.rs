//! One row of the table, and the macro that writes the rows and the typed config together.

use crate::ucx::Fallback;

pub(crate) const PML_PREFIX: &str = "pml_rucx_";
pub(crate) const SPML_PREFIX: &str = "spml_rucx_";
pub(crate) const ENVIRONMENT_PREFIX: &str = "RUCX_";
/// How Open MPI spells an MCA variable in the environment, `--mca` arguments included.
pub(crate) const MCA_ENVIRONMENT_PREFIX: &str = "OMPI_MCA_";

/// A parameter's declaration.
#[derive(Debug)]
pub struct Param {
    /// The name without its `pml_rucx_` prefix.
    pub name: &'static str,
    /// The default, as a user would type it.
    pub default: &'static str,
    pub(crate) help: &'static str,
    pub(crate) valid: fn() -> String,
    pub(crate) fallback: Option<Fallback>,
}

impl Param {
    /// The help text and the valid values, on one line.
    pub fn description(&self) -> String {
        format!("{} Valid values: {}.", self.help.trim(), (self.valid)())
    }

    /// The UCX variable that applies while this parameter is unset.
    pub fn ucx_variable(&self) -> Option<&'static str> {
        self.fallback.as_ref().map(|fallback| fallback.variable)
    }

    pub(crate) fn environment_variable(&self) -> String {
        format!("{ENVIRONMENT_PREFIX}{}", self.name.to_ascii_uppercase())
    }
}

/// Each entry is its help as a doc comment, then `name: Type = "default", syntax[, UCX fallback];`.
macro_rules! parameters {
    (@fallback) => { None };
    (@fallback $fallback:expr) => { Some($fallback) };
    ($(
        $(#[doc = $help:literal])+
        $name:ident: $type:ty = $default:literal, $syntax:expr $(, $fallback:expr)?;
    )+) => {
        /// The value of every parameter. `None` stands for `auto`, and `usize::MAX` for `inf`.
        #[non_exhaustive]
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Config {
            $($(#[doc = $help])+ pub $name: $type,)+
        }

        impl Default for Config {
            fn default() -> Self {
                Self {$(
                    $name: $crate::syntax::Syntax::parse(&$syntax, $default)
                        .expect(concat!("the default of ", stringify!($name), " is valid")),
                )+}
            }
        }

        impl Config {
            /// Stores tidied text in the parameter's field; `None` if the text is not a valid value.
            pub(crate) fn assign(&mut self, param: &$crate::Param, text: &str) -> Option<()> {
                $(if param.name == stringify!($name) {
                    self.$name = $crate::syntax::Syntax::parse(&$syntax, text)?;
                })+
                Some(())
            }
        }

        /// Every parameter, in the order of the reference page.
        pub static PARAMS: &[$crate::Param] = &[$(
            $crate::Param {
                name: stringify!($name),
                default: $default,
                help: concat!($($help),+),
                valid: || $crate::syntax::Syntax::valid(&$syntax),
                fallback: parameters!(@fallback $($fallback)?),
            },
        )+];
    };
}
pub(crate) use parameters;
