//! The parameters that a job started from here would have, and where each comes from.

use std::cell::LazyCell;
use std::env;

use rucx_params::{Config, FILE_LISTS, PARAMS, Param, Resolved, Source};

use crate::error::Error;
use crate::install::Installation;
use crate::open_mpi::{self, Listing};

pub struct InForce {
    pub config: Config,
    pub settings: Vec<Setting>,
    /// One for each unknown name.
    pub warnings: Vec<String>,
    /// The parameter files that Open MPI looks for.
    pub files: Vec<String>,
}

pub struct Setting {
    pub name: &'static str,
    pub value: String,
    pub origin: Origin,
}

pub enum Origin {
    Default,
    /// The variable's name.
    Environment(String),
    /// `PATH:LINE`.
    File(String),
}

/// An MCA variable that is set, as Open MPI has read it.
struct Given {
    name: &'static str,
    value: String,
    place_in_file: Option<String>,
}

impl Given {
    /// `prefix` and `name` make the variable's key in the listing.
    fn find(listing: &Listing, prefix: &str, name: &'static str) -> Result<Option<Self>, Error> {
        let field = |field| listing.text(&format!("{prefix}{name}:{field}"));
        let source = field("source")?;
        if source == "default" {
            return Ok(None);
        }
        let place = source.strip_prefix("file (");
        Ok(Some(Self {
            name,
            value: field("value")?,
            place_in_file: place.and_then(|rest| rest.strip_suffix(')').map(String::from)),
        }))
    }
}

fn ask_open_mpi(installation: &Installation) -> Result<Vec<Given>, Error> {
    let listing = installation.pml_listing()?;
    let find = |param: &Param| Given::find(listing, "mca:pml:rucx:param:pml_rucx_", param.name);
    let all: Result<_, _> = PARAMS
        .iter()
        .filter_map(|it| find(it).transpose())
        .collect();
    // One prefix may hold builds for two series, of which only one has been renewed.
    all.map_err(|_| Error::OtherRelease(installation.components.clone()))
}

/// Has `resolved` follow btl/tcp's lists as a job does, and returns the one that applies.
fn follow_btl_tcp(resolved: &mut Resolved, installation: &Installation) -> Option<Setting> {
    let listing = LazyCell::new(|| installation.open_mpi.btl_tcp_parameters().ok());
    let mut last_found = None;
    resolved.follow_btl_tcp(|name| {
        last_found = Given::find(listing.as_ref()?, "mca:btl:tcp:param:", name).ok()?;
        Some(last_found.as_ref()?.value.clone())
    });
    let list = last_found.filter(|_| resolved.config.devices.follows_btl_tcp())?;
    // That has the value without the quotes and comment that a file may have put around it.
    let setting = resolved.config.devices.tcp_setting();
    let in_environment = || Origin::Environment(open_mpi::variable(list.name));
    Some(Setting {
        name: list.name,
        origin: list.place_in_file.map_or_else(in_environment, Origin::File),
        value: setting.split_once('=')?.1.to_owned(),
    })
}

impl InForce {
    /// Without an installation, no MCA variable applies.
    pub fn read(installation: Option<&Installation>) -> Result<Self, Error> {
        let given = installation.map_or(Ok(Vec::new()), ask_open_mpi)?;
        let find = |name: &str| given.iter().find(|given| given.name == name);
        let place_of = |name: &str| find(name)?.place_in_file.clone();
        let environment: Vec<_> = env::vars_os()
            .map(|(name, value)| (name.display().to_string(), value.display().to_string()))
            .collect();
        let mca = |name: &str| Some(find(name)?.value.clone());
        let mut resolved = rucx_params::resolve(&mca, &environment).map_err(|cause| {
            let place = place_of(cause.parameter).filter(|_| cause.is_from_mca());
            Error::Parameter { cause, place }
        })?;

        let btl_list = installation.and_then(|it| follow_btl_tcp(&mut resolved, it));
        let mut files = Vec::new();
        if let Some(installation) = installation {
            for variable in FILE_LISTS {
                let list = installation.open_mpi.value(variable).unwrap_or_default();
                resolved.check_files(&list);
                files.extend(list.split_terminator(',').map(String::from));
            }
        }
        let settings = resolved.settings.into_iter().map(|setting| Setting {
            name: setting.name,
            value: setting.value,
            origin: match (setting.source, place_of(setting.name)) {
                (Source::Default, _) => Origin::Default,
                (Source::Environment(variable), _) => Origin::Environment(variable),
                (Source::Mca(_), Some(place)) => Origin::File(place),
                (Source::Mca(name), None) => Origin::Environment(open_mpi::variable(&name)),
            },
        });
        Ok(Self {
            config: resolved.config,
            settings: settings.chain(btl_list).collect(),
            warnings: resolved.warnings,
            files,
        })
    }
}
