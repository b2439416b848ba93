//! The process's one engine. The first component to need it starts it, and the last one ends it.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use rucx::raw::{Error, Identity, Threading, Worker};
use rucx_ompi::{component, layout, process};
use rucx_params::Config;

static CURRENT: Mutex<Weak<Engine>> = Mutex::new(Weak::new());

pub struct Engine {
    pub config: Config,
    pub worker: Arc<Worker>,
}

pub fn environment() -> Vec<(String, String)> {
    let text = |bytes: std::ffi::OsString| bytes.to_string_lossy().into_owned();
    std::env::vars_os()
        .map(|(name, value)| (text(name), text(value)))
        .collect()
}

/// # Safety
/// `is_multiple` says whether MPI runs at MPI_THREAD_MULTIPLE.
pub unsafe fn threading(is_multiple: bool) -> Threading {
    match is_multiple {
        true => Threading::CONCURRENT,
        // SAFETY: below that level a program makes one call at a time, and no component calls the
        // host or itself while it holds a lock.
        false => unsafe { Threading::serialized() },
    }
}

fn read_parameters() -> Result<Config, Box<dyn std::error::Error>> {
    layout::check_sizes()?;
    let mut resolved = rucx_params::resolve(&component::parameter, &environment())?;
    // SAFETY: components are starting, and those are btl/tcp's lists.
    resolved.follow_btl_tcp(|name| unsafe { component::btl_tcp_setting(name) });
    if process::rank_of(process::name()) == 0 {
        for variable in rucx_params::FILE_LISTS {
            // SAFETY: Open MPI registers its lists of files as strings.
            let list = unsafe { component::ompi_parameter(variable) };
            resolved.check_files(&list.unwrap_or_default());
        }
        resolved.warnings.iter().for_each(process::warn);
    }
    Ok(resolved.config)
}

/// Ends the job if a parameter is wrong. For a component that is starting.
pub fn configure() -> Config {
    // The hook belongs to this library's own copy of the standard library.
    std::panic::set_hook(Box::new(|panic| {
        process::warn(format_args!("internal error: {panic}"))
    }));
    read_parameters().unwrap_or_else(|reason| process::refuse(reason))
}

impl Engine {
    /// For a component that the job has named, so it ends the job if the engine cannot start.
    pub fn acquire(threading: Threading) -> Arc<Self> {
        Self::try_acquire(configure, threading).unwrap_or_else(|reason| process::refuse(reason))
    }

    pub fn try_acquire(
        config: impl FnOnce() -> Config,
        threading: Threading,
    ) -> Result<Arc<Self>, Error> {
        let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(engine) = current.upgrade() {
            return Ok(engine);
        }
        let engine = Arc::new(Self::start(config(), threading)?);
        *current = Arc::downgrade(&engine);
        Ok(engine)
    }

    fn start(config: Config, threading: Threading) -> Result<Self, Error> {
        let name = process::name();
        let rank = process::rank_of(name);
        let identity = Identity {
            name,
            label: format!(
                "rank {rank} on {} (pid {})",
                process::host_name(),
                std::process::id()
            ),
            local_peers: process::local_peers(),
            warn: |warning| process::warn(warning),
        };
        if config.verbose > 0 {
            let version = env!("CARGO_PKG_VERSION");
            process::warn(format_args!(
                "version {version}, {}, tls={}",
                identity.label, config.tls
            ));
        }
        if config.verbose > 1 {
            process::warn(format_args!("{config:?}"));
        }
        let worker = Arc::new(Worker::new(&config, identity, threading)?);
        // A peer may call as soon as the address is published.
        if rucx_ompi::launcher::spans_hosts() {
            worker.listen_everywhere()?;
        }
        Ok(Self { config, worker })
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if self.config.verbose > 0 {
            self.worker.describe_routes().iter().for_each(process::warn);
        }
        if self.config.stats {
            for line in self.worker.stats().lines() {
                process::print(format_args!(" stats: {line}"));
            }
        }
    }
}
