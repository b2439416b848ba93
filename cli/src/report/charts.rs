//! The page's charts, as SVG. They show numbers only, and no name that a job could choose.

use std::collections::BTreeSet;
use std::error::Error;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::job::{Job, Rank, Sent};
use super::units::{bytes, percent, power_of_two, ratio, time};

type Drawn<T = ()> = Result<T, Box<dyn Error>>;
type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// The page's legends have the first four too.
const OUTSIDE: RGBColor = RGBColor(200, 211, 224);
const INSIDE: RGBColor = RGBColor(31, 111, 178);
const WAITING: RGBColor = RGBColor(235, 150, 60);
const LATE: RGBColor = RGBColor(200, 69, 45);
const INK: RGBColor = RGBColor(84, 96, 112);
const GRID: RGBColor = RGBColor(228, 232, 238);
const NO_TRAFFIC: RGBColor = RGBColor(246, 247, 249);
/// From little traffic to the most.
const SHADES: [RGBColor; 8] = [
    RGBColor(214, 230, 245),
    RGBColor(180, 209, 236),
    RGBColor(140, 184, 224),
    RGBColor(98, 156, 209),
    RGBColor(58, 127, 190),
    RGBColor(31, 98, 164),
    RGBColor(18, 70, 128),
    RGBColor(10, 42, 86),
];
/// Each then has several pixels.
const MOST_BARS: u32 = 128;
const WIDE: u32 = 1060;
const NARROW: u32 = 500;

fn svg(size: (u32, u32), draw: impl FnOnce(&Area) -> Drawn) -> Drawn<Option<String>> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        draw(&area)?;
        area.present()?;
    }
    Ok(Some(svg))
}

fn font(across: HPos) -> TextStyle<'static> {
    let font = ("sans-serif", 15).into_font().color(&INK);
    font.pos(Pos::new(across, VPos::Center))
}

/// An axis has round times, which need no three digits.
fn tick(seconds: f64) -> String {
    time(seconds).replace(".00 ", " ").replace(".0 ", " ")
}

/// Every how many of `count` places to label, so that there are at most `most` labels.
fn label_step(count: usize, most: usize) -> usize {
    count.div_ceil(most).next_power_of_two()
}

/// Parts from the bottom up, each with its height.
type Bar = Vec<(f64, RGBColor)>;

fn draw_bars(
    area: &Area,
    bars: &[Bar],
    labels: impl Iterator<Item = (usize, String)>,
    value: &dyn Fn(&f64) -> String,
) -> Drawn {
    let heights = bars.iter().map(|bar| bar.iter().map(|part| part.0).sum());
    // An axis needs a length.
    let top = heights.fold(1e-9, f64::max);
    let mut chart = ChartBuilder::on(area)
        .margin_top(10)
        .margin_right(20)
        .margin_bottom(26)
        .y_label_area_size(62)
        .build_cartesian_2d(0.0..bars.len() as f64, 0.0..top)?;
    (chart.configure_mesh().disable_x_mesh())
        .max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(TRANSPARENT)
        .y_labels(6)
        .y_label_style(font(HPos::Right))
        .y_label_formatter(value)
        .draw()?;
    let gap = if bars.len() <= 32 { 0.14 } else { 0.07 };
    for (index, bar) in bars.iter().enumerate() {
        let (left, right, mut base) = (index as f64 + gap, index as f64 + 1.0 - gap, 0.0);
        for &(height, colour) in bar.iter().filter(|part| part.0 > 0.0) {
            let part = Rectangle::new([(left, base + height), (right, base)], colour.filled());
            chart.draw_series([part])?;
            base += height;
        }
    }
    for (index, label) in labels {
        let (x, y) = chart.backend_coord(&(index as f64 + 0.5, 0.0));
        area.draw_text(&label, &font(HPos::Center), (x, y + 14))?;
    }
    Ok(())
}

pub fn ranks_per_bar(job: &Job) -> u32 {
    job.size.div_ceil(MOST_BARS)
}

/// `bar` gets the ranks of each bar that have files, if any have.
fn by_rank(job: &Job, height: u32, bar: impl Fn(&[Rank]) -> Bar) -> Drawn<Option<String>> {
    let per_bar = ranks_per_bar(job);
    let mut bars = vec![Bar::new(); job.size.div_ceil(per_bar) as usize];
    for ranks in (job.ranks).chunk_by(|a, b| a.rank / per_bar == b.rank / per_bar) {
        bars[(ranks[0].rank / per_bar) as usize] = bar(ranks);
    }
    let labelled = (0..bars.len()).step_by(label_step(bars.len(), 16));
    let labels = labelled.map(|index| match index {
        0 => (index, "rank 0".into()),
        _ => (index, (index as u32 * per_bar).to_string()),
    });
    svg((WIDE, height), |area| {
        draw_bars(area, &bars, labels, &|&seconds| tick(seconds))
    })
}

/// A mean would hide one late rank among dozens, so a bar shows its rank that is least like the job.
pub fn time_by_rank(job: &Job) -> Drawn<Option<String>> {
    let usual = job.inside_share();
    let oddness = |rank: &Rank| (rank.inside_share() - usual).abs();
    by_rank(job, 250, |ranks| {
        let oddest = ranks
            .iter()
            .max_by(|a, b| oddness(a).total_cmp(&oddness(b)));
        let parts = oddest.map(|rank| {
            let moving = rank.inside - rank.waiting;
            vec![
                (rank.waiting, WAITING),
                (moving, INSIDE),
                (rank.outside, OUTSIDE),
            ]
        });
        parts.unwrap_or_default()
    })
}

pub fn awaited(job: &Job, late: &BTreeSet<u32>) -> Drawn<Option<String>> {
    if job.ranks.iter().all(|rank| rank.awaited == 0.0) {
        return Ok(None);
    }
    by_rank(job, 160, |ranks| {
        let most = ranks.iter().map(|rank| rank.awaited).fold(0.0, f64::max);
        let is_late = ranks.iter().any(|rank| late.contains(&rank.rank));
        vec![(most, if is_late { LATE } else { WAITING })]
    })
}

/// Each size class's share of `figure`.
pub fn sizes(job: &Job, figure: fn(Sent) -> u64) -> Drawn<Option<String>> {
    let whole = figure(job.sizes.iter().map(|size| size.sent).sum());
    let Some(last) = job.sizes.last().filter(|_| whole > 0) else {
        return Ok(None);
    };
    // Neighbours give a lone size its scale.
    let first = job.sizes[0].class.saturating_sub(2);
    let mut bars = vec![Bar::new(); last.class + 3 - first];
    for size in &job.sizes {
        let share = ratio(figure(size.sent) as f64, whole as f64);
        bars[size.class - first].push((share, INSIDE));
    }
    let labelled = (0..bars.len()).step_by(bars.len().div_ceil(7));
    let labels = labelled.map(|index| match first + index {
        0 => (index, "0 B".into()),
        class => (index, power_of_two(class - 1)),
    });
    svg((NARROW, 215), |area| {
        draw_bars(area, &bars, labels, &|&share| percent(share))
    })
}

/// A logarithmic scale of shades.
struct Scale {
    least: f64,
    most: f64,
}

impl Scale {
    /// At least a factor of two for each shade, or even traffic would look patchy.
    fn of(cells: impl Iterator<Item = u64> + Clone) -> Option<Self> {
        let most = cells.clone().max().filter(|&most| most > 0)? as f64;
        let least = cells.filter(|&bytes| bytes > 0).min()? as f64;
        let least = least.min(most / 2f64.powi(SHADES.len() as i32));
        Some(Self { least, most })
    }

    fn shade(&self, bytes: u64) -> Option<usize> {
        let position = (bytes as f64 / self.least).log(self.most / self.least);
        (bytes > 0).then(|| ((position * SHADES.len() as f64) as usize).min(SHADES.len() - 1))
    }

    fn draw(&self, area: &Area, (left, top): (i32, i32)) -> Drawn {
        const STEP: i32 = 28;
        for (index, shade) in (0..).zip(SHADES) {
            let x = left + index * STEP;
            area.draw(&Rectangle::new(
                [(x, top), (x + STEP, top + 12)],
                shade.filled(),
            ))?;
        }
        let right = left + SHADES.len() as i32 * STEP;
        area.draw_text(
            &bytes(self.least as u64),
            &font(HPos::Right),
            (left - 8, top + 7),
        )?;
        Ok(area.draw_text(
            &bytes(self.most as u64),
            &font(HPos::Left),
            (right + 8, top + 7),
        )?)
    }
}

pub fn matrix(job: &Job) -> Drawn<Option<String>> {
    const SIDE: i32 = 448;
    const LEFT: i32 = 46;
    const TOP: i32 = 24;
    /// With more, a cell has no room for its figure.
    const MOST_WRITTEN: usize = 7;
    let rows = &job.matrix.bytes;
    let Some(scale) = Scale::of(rows.iter().flatten().copied()) else {
        return Ok(None);
    };
    let edge = |bin: usize| bin as i32 * SIDE / rows.len() as i32;
    let middle = |bin: usize| (edge(bin) + edge(bin + 1)) / 2;
    let has_grid = rows.len() <= 32;
    svg((NARROW, (TOP + SIDE + 32) as u32), |area| {
        for (row, cells) in rows.iter().enumerate() {
            let mut column = 0;
            // One rectangle for a run of like cells keeps the page small.
            for run in cells.chunk_by(|a, b| !has_grid && scale.shade(*a) == scale.shade(*b)) {
                let (shade, gap) = (scale.shade(run[0]), i32::from(has_grid));
                let corners = [
                    (LEFT + edge(column), TOP + edge(row)),
                    (
                        LEFT + edge(column + run.len()) - gap,
                        TOP + edge(row + 1) - gap,
                    ),
                ];
                let colour = shade.map_or(NO_TRAFFIC, |shade| SHADES[shade]);
                area.draw(&Rectangle::new(corners, colour.filled()))?;
                if let Some(shade) = shade.filter(|_| rows.len() <= MOST_WRITTEN) {
                    let ink = if shade < SHADES.len() / 2 {
                        &BLACK
                    } else {
                        &WHITE
                    };
                    let at = (LEFT + middle(column), TOP + middle(row));
                    area.draw_text(&bytes(run[0]), &font(HPos::Center).color(ink), at)?;
                }
                column += run.len();
            }
        }
        let most_labels = if job.size <= 100 { 16 } else { 8 };
        for bin in (0..rows.len()).step_by(label_step(rows.len(), most_labels)) {
            let label = (bin as u32 * job.matrix.ranks_per_bin).to_string();
            area.draw_text(&label, &font(HPos::Center), (LEFT + middle(bin), TOP - 11))?;
            area.draw_text(&label, &font(HPos::Right), (LEFT - 7, TOP + middle(bin)))?;
        }
        scale.draw(area, (LEFT + SIDE / 4, TOP + SIDE + 14))
    })
}
