//! Every rucx parameter, declared once.
//!
//! The table in `table.rs` yields the typed [`Config`], the list that is registered with Open MPI
//! ([`PARAMS`]), the environment variables and `docs/parameters.md`. To add a parameter, add one
//! entry there; a test then says how to regenerate the page.
//!
//! ```
//! let environment = [("RUCX_RNDV_THRESH".to_owned(), "64k".to_owned())];
//! let resolved = rucx_params::resolve(&|_| None, &environment)?;
//! assert_eq!(resolved.config.rndv_thresh, Some(64 << 10));
//! # Ok::<(), rucx_params::ParamError>(())
//! ```

#![forbid(unsafe_code)]

mod btl_tcp;
mod copy_method;
mod devices;
mod home;
mod links;
mod param;
mod pattern;
mod ports;
#[cfg(test)]
mod reference;
mod resolve;
mod size;
mod syntax;
mod table;
#[cfg(test)]
mod testing;
mod time;
mod ucx;
mod unknown;

pub use btl_tcp::BTL_TCP_LISTS;
pub use copy_method::CopyMethod;
pub use devices::Devices;
pub use home::expand_home;
pub use links::{LinkKind, LinkSet};
pub use param::Param;
pub use resolve::{ParamError, Resolved, Setting, Source, priority, resolve};
pub use size::parse_bytes;
pub use table::{Config, PARAMS};
pub use unknown::FILE_LISTS;
