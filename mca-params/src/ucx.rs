//! UCX's variables, translated so that existing job scripts keep their meaning.

use crate::devices::DeviceList;
use crate::links::{LinkKind, LinkSet};
use crate::ports::PortRange;
use crate::size::Threshold;
use crate::syntax::{Auto, Hexadecimal, Integer, List, Syntax};

/// A UCX variable that applies while one of our parameters is unset.
#[derive(Debug)]
pub(crate) struct Fallback {
    pub variable: &'static str,
    pub valid: fn() -> String,
    /// Rewrites UCX's value in the syntax of our parameter.
    pub translate: fn(&str) -> Option<String>,
}

pub(crate) const TLS: Fallback = Fallback {
    variable: "UCX_TLS",
    valid: || {
        let names: Vec<_> = TRANSPORTS
            .iter()
            .flat_map(|(names, _)| *names)
            .copied()
            .collect();
        format!(
            "a comma-separated list of {}; a leading ^ excludes the list",
            names.join(", ")
        )
    },
    translate: |text| links(text).map(|links| links.to_string()),
};

pub(crate) const NET_DEVICES: Fallback = Fallback {
    variable: "UCX_NET_DEVICES",
    valid: || DeviceList.valid(),
    translate: |text| Some(text.to_owned()),
};

pub(crate) const TCP_PORT_RANGE: Fallback = Fallback {
    variable: "UCX_TCP_PORT_RANGE",
    valid: || PortRange.valid(),
    translate: |text| Some(text.to_owned()),
};

pub(crate) const IB_GID_INDEX: Fallback = Fallback {
    variable: "UCX_IB_GID_INDEX",
    valid: || Auto(Integer(0..=u8::MAX)).valid(),
    translate: |text| Some(text.to_owned()),
};

pub(crate) const IB_PKEY: Fallback = Fallback {
    variable: "UCX_IB_PKEY",
    valid: || Auto(Hexadecimal).valid(),
    translate: |text| Some(text.to_owned()),
};

pub(crate) const IB_SL: Fallback = Fallback {
    variable: "UCX_IB_SL",
    valid: || Auto(Integer(0..=15u8)).valid(),
    translate: |text| Some(text.to_owned()),
};

pub(crate) const IB_TRAFFIC_CLASS: Fallback = Fallback {
    variable: "UCX_IB_TRAFFIC_CLASS",
    valid: || Auto(Integer(0..=u8::MAX)).valid(),
    translate: |text| Some(text.to_owned()),
};

pub(crate) const RNDV_THRESH: Fallback = Fallback {
    variable: "UCX_RNDV_THRESH",
    valid: || {
        format!(
            "{}; or intra:X,inter:Y with two of those",
            Auto(Threshold).valid()
        )
    },
    translate: |text| threshold_within_a_host(text).map(str::to_owned),
};

// UCX has several transports where we have one link, and `^posix` or `^ud` leaves it the others.
// So a link goes only when none of its transports is left.
const POSIX: u8 = 1;
const SYSV: u8 = 1 << 1;
const TCP: u8 = 1 << 2;
const RC_VERBS: u8 = 1 << 3;
const RC_MLX5: u8 = 1 << 4;
const UD: u8 = 1 << 5;
const DC: u8 = 1 << 6;
const XPMEM: u8 = 1 << 7;
const SHARED_MEMORY: u8 = POSIX | SYSV | XPMEM;
const VERBS: u8 = RC_VERBS | RC_MLX5 | UD | DC;

const TRANSPORTS: &[(&[&str], u8)] = &[
    (&["all"], u8::MAX),
    (&["sm", "shm", "mm"], SHARED_MEMORY),
    (&["posix"], POSIX),
    (&["sysv"], SYSV),
    (&["xpmem"], XPMEM),
    (&["tcp"], TCP),
    (&["ib"], VERBS),
    (&["rc"], RC_VERBS | RC_MLX5),
    (&["rc_v", "rc_verbs"], RC_VERBS),
    (&["rc_x", "rc_mlx5"], RC_MLX5),
    (&["ud", "ud_v", "ud_verbs", "ud_x", "ud_mlx5", "srd"], UD),
    (&["dc", "dc_x", "dc_mlx5"], DC),
    // These select nothing: self is always there, and the rest are not links of ours.
    (
        &[
            "self", "cma", "knem", "cm", "rdmacm", "sockcm", "gga", "gga_mlx5",
        ],
        0,
    ),
    (&["ugni", "ugni_rdma", "ugni_smsg", "ugni_udt"], 0),
    (&["cuda", "cuda_copy", "cuda_ipc", "gdr_copy", "rc_gda"], 0),
    (
        &[
            "rocm",
            "rocm_copy",
            "rocm_ipc",
            "rocm_gdr",
            "ze",
            "ze_copy",
            "ze_ipc",
        ],
        0,
    ),
];

fn links(text: &str) -> Option<LinkSet> {
    let text = text.to_ascii_lowercase();
    let List { excludes, items } = List::parse(&text)?;
    let mut named = 0;
    for item in items {
        // A backslash asks UCX for the exact transport, without those that an alias brings along.
        let item = item.trim_start_matches('\\');
        let auxiliary = item.strip_suffix(":aux");
        let name = auxiliary.unwrap_or(item);
        let (_, transports) = TRANSPORTS.iter().find(|(names, _)| names.contains(&name))?;
        // An auxiliary transport only sets connections up, and carries no messages.
        if auxiliary.is_none() {
            named |= transports;
        }
    }
    // XPMEM needs a kernel module that few hosts have, so `^posix,sysv` means no shared memory.
    let allowed = if excludes { !named & !XPMEM } else { named };
    LinkSet::filtered(|kind| match kind {
        // UCX reaches a process's own rank through any transport, so scripts often omit `self`.
        LinkKind::Loopback => true,
        LinkKind::Shm => allowed & SHARED_MEMORY != 0,
        LinkKind::Tcp => allowed & TCP != 0,
        LinkKind::Verbs => allowed & VERBS != 0,
    })
}

/// Our links stay within one host, so `inter:` is checked and has no effect.
fn threshold_within_a_host(text: &str) -> Option<&str> {
    let (mut general, mut intra) = ("auto", None);
    for item in text.split(',') {
        let (scope, value) = item.split_once(':').unwrap_or(("", item));
        let value = value.trim();
        Auto(Threshold).parse(value)?;
        match scope.trim().to_ascii_lowercase().as_str() {
            "" => general = value,
            "intra" => intra = Some(value),
            "inter" => {}
            _ => return None,
        }
    }
    Some(intra.unwrap_or(general))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transport_lists_select_the_same_hardware_and_keep_self() {
        for (text, expected) in [
            ("all", "self,shm,tcp,verbs"),
            ("sm", "self,shm"),
            ("RC, SM", "self,shm,verbs"),
            ("posix,cma,cuda_copy,cuda_ipc", "self,shm"),
            ("tcp,self,knem", "self,tcp"),
            ("\\rc_mlx5,\\sysv", "self,shm,verbs"),
            ("sm,ud:aux,tcp:aux", "self,shm"),
            ("^sm", "self,tcp,verbs"),
            ("^posix,sysv", "self,tcp,verbs"),
            ("^ib,tcp,self", "self,shm"),
            ("^posix,cma,ud,tcp:aux", "self,shm,tcp,verbs"),
        ] {
            assert_eq!(links(text).unwrap().to_string(), expected, "{text}");
        }
    }

    #[test]
    fn unknown_transports_are_refused() {
        for text in ["smm", "rc,tpc", "^verbs", "ud:main", "sm,^tcp"] {
            assert_eq!(links(text), None, "{text}");
        }
    }

    #[test]
    fn the_intra_node_threshold_applies() {
        for (text, expected) in [
            ("8192", Some("8192")),
            ("intra:4k, inter:inf", Some("4k")),
            ("INTRA:4k,1m", Some("4k")),
            ("1m,inter:4k", Some("1m")),
            ("inter:4k", Some("auto")),
            ("intra:4k,inter:big", None),
            ("outer:4k", None),
        ] {
            assert_eq!(threshold_within_a_host(text), expected, "{text}");
        }
    }
}
