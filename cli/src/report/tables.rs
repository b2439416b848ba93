//! A job's figures as tables of words, for the terminal and the page alike.

use std::cmp::Reverse;

use rucx_record::report::SIZE_CLASSES;
use serde::Serialize;

use super::groups;
use super::job::{Awaited, Device, Job, Rank, Sent, SizeClass, Spent};
use super::units::{bytes, count, names, percent, power_of_two, rate, ratio, time};
use crate::ranks::describe;

#[derive(Serialize)]
pub struct Column {
    /// A column without one holds bars, for which the page has its charts.
    pub head: &'static str,
    pub is_figure: bool,
}

const fn words(head: &'static str) -> Column {
    let is_figure = false;
    Column { head, is_figure }
}

const fn figure(head: &'static str) -> Column {
    let is_figure = true;
    Column { head, is_figure }
}

/// The first column's head is also the table's title.
#[derive(Serialize)]
pub struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
    pub left_out: usize,
    /// Whether the first column holds call sites, which must not be cut at their ends. Their routines follow.
    pub has_places: bool,
}

impl Table {
    /// Of the first `most` items, and without the columns in which they have nothing.
    fn new<T, const N: usize>(
        columns: [Column; N],
        items: &[T],
        most: usize,
        row: impl Fn(&T) -> [String; N],
    ) -> Self {
        let rows: Vec<_> = items.iter().take(most).map(row).collect();
        let is_kept: [_; N] = std::array::from_fn(|column| {
            column == 0 || rows.iter().any(|row| !row[column].is_empty())
        });
        fn kept<T, const N: usize>(row: [T; N], is_kept: [bool; N]) -> Vec<T> {
            let cells = row.into_iter().zip(is_kept);
            (cells.filter_map(|(cell, is_kept)| is_kept.then_some(cell))).collect()
        }
        Self {
            columns: kept(columns, is_kept),
            rows: rows.into_iter().map(|row| kept(row, is_kept)).collect(),
            left_out: items.len().saturating_sub(most),
            has_places: false,
        }
    }
}

fn unless_zero(value: u64, shown: fn(u64) -> String) -> String {
    if value > 0 {
        shown(value)
    } else {
        String::new()
    }
}

fn time_by_rank(job: &Job, most: usize) -> Table {
    const BAR: usize = 20;
    let columns = [
        words("Time by rank"),
        figure("outside"),
        figure("inside"),
        figure("share"),
        words(""),
        figure("inside on other threads"),
    ];
    // Three rows show the bulk and the outliers on both its sides.
    let groups = groups::by_inside_share(&job.ranks, most.max(3));
    Table::new(columns, &groups, groups.len(), |group| {
        let mean = |of: fn(&Rank) -> f64| {
            group.iter().map(|rank| of(rank)).sum::<f64>() / group.len() as f64
        };
        let [least, greatest] = [0, group.len() - 1].map(|at| percent(group[at].inside_share()));
        let filled = (mean(Rank::inside_share) * BAR as f64).round() as usize;
        [
            describe(group.iter().map(|rank| rank.rank)),
            time(mean(|rank| rank.outside)),
            time(mean(|rank| rank.inside)),
            match least == greatest {
                true => least,
                false => format!("{}-{greatest}", least.trim_end_matches('%')),
            },
            format!("{:░<BAR$}", "█".repeat(filled)),
            match mean(|rank| rank.inside_on_other_threads) {
                0.0 => String::new(),
                others => time(others),
            },
        ]
    })
}

fn each(spent: &Spent) -> String {
    time(ratio(spent.time, spent.rank_count as f64))
}

fn awaited(job: &Job, most: usize) -> Table {
    let columns = [
        words("Waited for"),
        figure("by ranks"),
        figure("each"),
        figure("itself outside"),
    ];
    let outside = |awaited: &Awaited| Some(1.0 - job.rank(awaited.rank?)?.inside_share());
    // A rank that is itself inside communication mostly passes another's delay on, as in a tree.
    let blame = |awaited: &Awaited| awaited.spent.time * outside(awaited).unwrap_or(1.0);
    let (mut awaited, unnamed): (Vec<_>, Vec<_>) =
        (job.awaited.iter()).partition(|awaited| awaited.rank.is_some());
    awaited.sort_by(|a, b| blame(b).total_cmp(&blame(a)));
    // Nobody knows how far `any rank` was outside, so it stands below all that were awaited for longer.
    for any in unnamed {
        let above = (awaited.iter()).rposition(|named| named.spent.time > any.spent.time);
        awaited.insert(above.map_or(0, |index| index + 1), any);
    }
    Table::new(columns, &awaited, most, |awaited| {
        [
            (awaited.rank).map_or("any rank".into(), |rank| format!("rank {rank}")),
            awaited.spent.rank_count.to_string(),
            each(&awaited.spent),
            outside(awaited).map(percent).unwrap_or_default(),
        ]
    })
}

fn routines(job: &Job, most: usize) -> Table {
    let columns = [
        words("Routines"),
        figure("ranks"),
        figure("each"),
        figure("of job"),
    ];
    let whole = job.thread_time();
    Table::new(columns, &job.routines, most, |routine| {
        [
            routine.routine.clone(),
            routine.spent.rank_count.to_string(),
            each(&routine.spent),
            percent(ratio(routine.spent.time, whole)),
        ]
    })
}

fn call_sites(job: &Job, most: usize) -> Table {
    let columns = [
        words("Call sites"),
        words("routine"),
        words("on"),
        figure("ranks"),
        figure("each"),
        figure("of job"),
    ];
    let whole = job.thread_time();
    let mut table = Table::new(columns, &job.call_sites, most, |site| {
        [
            site.text.clone().unwrap_or("unknown".into()),
            site.routine.clone(),
            names(&site.communicators),
            site.spent.rank_count.to_string(),
            each(&site.spent),
            percent(ratio(site.spent.time, whole)),
        ]
    });
    table.has_places = true;
    table
}

/// No size is left out: the bands widen until they fit.
fn sizes(job: &Job, most: usize) -> Table {
    let bands = |width: usize| -> Vec<&[SizeClass]> {
        let is_alike = |a: &SizeClass, b: &SizeClass| a.class / width == b.class / width;
        job.sizes.chunk_by(is_alike).collect()
    };
    let fitting = (1..=SIZE_CLASSES)
        .map(bands)
        .find(|bands| bands.len() <= most.max(3));
    let bands = fitting.unwrap_or_default();
    let columns = [words("Message sizes"), figure("messages"), figure("bytes")];
    Table::new(columns, &bands, bands.len(), |band| {
        let sent: Sent = band.iter().map(|size| size.sent).sum();
        let sizes = match (band[0].class, band[band.len() - 1].class) {
            (0, 0) => "empty".into(),
            (0, last) => format!("under {}", power_of_two(last)),
            (first, last) => format!("{} to <{}", power_of_two(first - 1), power_of_two(last)),
        };
        [sizes, count(sent.messages), bytes(sent.bytes)]
    })
}

fn links(job: &Job, most: usize) -> Table {
    let columns = [
        words("Links"),
        words("protocol"),
        figure("messages"),
        figure("bytes"),
        figure("average"),
    ];
    Table::new(columns, &job.links, most, |link| {
        [
            link.link.clone(),
            link.protocol.clone(),
            count(link.sent.messages),
            bytes(link.sent.bytes),
            rate(link.bytes_per_second),
        ]
    })
}

fn lanes(job: &Job, most: usize) -> Table {
    let columns = [
        words("Lanes by host"),
        words("device"),
        words("link"),
        figure("lanes"),
        figure("bytes"),
        figure("average"),
        figure("lane in bulk"),
        figure("congested"),
        figure("sent again"),
    ];
    let mut devices: Vec<&Device> = job.devices.iter().collect();
    // A slow device carries little, and must not drop off the end for that.
    devices.sort_by_key(|device| Reverse((ratio(device.congested, job.elapsed) * 20.0) as u64));
    Table::new(columns, &devices, most, |device| {
        [
            device.host.clone(),
            device.device.clone(),
            device.link.clone(),
            count(device.lanes),
            bytes(device.bytes),
            rate(device.bytes_per_second),
            device.timed_bytes_per_second.map(rate).unwrap_or_default(),
            match device.congested > 0.0 {
                true => time(device.congested),
                false => String::new(),
            },
            unless_zero(device.retransmitted_bytes, bytes),
        ]
    })
}

fn collectives(job: &Job, most: usize) -> Table {
    let columns = [
        words("Collectives"),
        figure("calls"),
        figure("on shm"),
        figure("bytes"),
    ];
    Table::new(columns, &job.collectives, most, |sum| {
        [
            sum.name.clone(),
            count(sum.calls),
            percent(ratio(sum.shared_memory_calls as f64, sum.calls as f64)),
            bytes(sum.bytes),
        ]
    })
}

fn backlog(job: &Job, most: usize) -> Table {
    let columns = [
        words("Unexpected at peak"),
        figure("messages"),
        figure("bytes"),
        figure("from"),
        figure("held sends"),
    ];
    let mut ranks = Vec::from_iter(&job.ranks);
    ranks.retain(|rank| rank.backlog.messages > 0 || rank.backlog.held_sends > 0);
    ranks.sort_by_key(|rank| Reverse((rank.backlog.messages, rank.backlog.held_sends)));
    Table::new(columns, &ranks, most, |Rank { rank, backlog, .. }| {
        [
            format!("rank {rank}"),
            count(backlog.messages),
            bytes(backlog.bytes),
            (backlog.sender.map(|rank| rank.to_string())).unwrap_or_default(),
            unless_zero(backlog.held_sends, count),
        ]
    })
}

fn events(job: &Job, most: usize) -> Table {
    let columns = [
        words("Events"),
        words("seen by"),
        figure("after"),
        words("the first"),
    ];
    Table::new(columns, &job.events, most, |events| {
        let kind = format!("{:?}", events.kind).to_lowercase();
        [
            match events.count {
                1 => kind,
                count => format!("{kind} x{count}"),
            },
            describe(events.ranks.iter().copied()),
            time(events.at),
            events.text.clone(),
        ]
    })
}

/// Those that have rows, with about `most` each. The tables of an inner list may stand side by side.
pub fn all(job: &Job, most: usize) -> Vec<Vec<Table>> {
    type Tabulate = fn(&Job, usize) -> Table;
    let lines: [&[Tabulate]; 7] = [
        &[time_by_rank],
        &[awaited, routines],
        &[call_sites],
        &[sizes, links],
        &[lanes],
        &[collectives, backlog],
        &[events],
    ];
    let lines = lines.iter().map(|line| {
        let tables = line.iter().map(|table| table(job, most));
        Vec::from_iter(tables.filter(|table| !table.rows.is_empty()))
    });
    lines.filter(|line| !line.is_empty()).collect()
}
