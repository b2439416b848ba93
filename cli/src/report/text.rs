//! The report as one screen.

use std::iter::once;

use super::places;
use super::summary::Summary;
use super::tables::{self, Table};
use super::units::clipped;
use crate::symbols::printable;

const WIDTH: usize = 110;
const HEIGHT: usize = 50;
const MOST_ROWS: usize = 6;
const CELL_GAP: &str = "  ";
const TABLE_GAP: usize = 6;
const INDENT: &str = "  ";
/// What other columns may keep where call sites lack room. It holds the names of most routines.
const BESIDE_PLACES: usize = 20;
/// Only absurd names make a sentence longer.
const LONGEST_PARAGRAPH: usize = 6 * WIDTH;

fn width(text: &str) -> usize {
    text.chars().count()
}

/// Lines of one width, which is at most `WIDTH`.
fn table_lines(table: &Table) -> Vec<String> {
    let mut head: Vec<String> = table
        .columns
        .iter()
        .map(|column| column.head.into())
        .collect();
    if table.left_out > 0 {
        let shown = table.rows.len();
        head[0] += &format!(" ({shown} of {})", shown + table.left_out);
    }
    let body = table.rows.iter().map(|row| {
        let mut cells: Vec<_> = (row.iter().map(|cell| clipped(&printable(cell), WIDTH))).collect();
        cells[0].insert_str(0, INDENT);
        cells
    });
    let mut rows: Vec<_> = once(head).chain(body).collect();
    let mut widths: Vec<_> = (0..table.columns.len())
        .map(|column| {
            rows.iter()
                .map(|row| width(&row[column]))
                .fold(0, usize::max)
        })
        .collect();
    let room = WIDTH - CELL_GAP.len() * (widths.len() - 1);
    if table.has_places && widths.iter().sum::<usize>() > room {
        (widths[1..].iter_mut()).for_each(|width| *width = BESIDE_PLACES.min(*width));
    }
    for _ in room..widths.iter().sum() {
        if let Some(widest) = widths.iter_mut().max() {
            *widest -= 1;
        }
    }
    if table.has_places {
        let sites: Vec<_> = (table.rows.iter())
            .map(|row| (printable(&row[0]), row.get(1).map_or("", String::as_str)))
            .collect();
        let fitted = places::fit_all(&sites, widths[0] - INDENT.len());
        for (row, text) in rows[1..].iter_mut().zip(fitted) {
            row[0] = format!("{INDENT}{text}");
        }
    }
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).zip(&table.columns);
        let cells = cells.map(|((cell, &width), column)| match column.is_figure {
            true => format!("{:>width$}", clipped(cell, width)),
            false => format!("{:<width$}", clipped(cell, width)),
        });
        Vec::from_iter(cells).join(CELL_GAP)
    };
    rows.iter().map(line).collect()
}

/// Side by side where they fit.
fn blocks(tables: &[Table]) -> Vec<Vec<String>> {
    let blocks: Vec<_> = tables.iter().map(table_lines).collect();
    let [left, right] = &blocks[..] else {
        return blocks;
    };
    let indent = width(&left[0]) + TABLE_GAP;
    if indent + width(&right[0]) > WIDTH {
        return blocks;
    }
    let line = |index: usize| {
        let [left, right] = [left, right].map(|lines| lines.get(index).map_or("", String::as_str));
        format!("{left:<indent$}{right}")
    };
    vec![(0..left.len().max(right.len())).map(line).collect()]
}

/// `text` after `lead`, with its further lines indented as far.
fn paragraph(lead: &str, text: &str) -> Vec<String> {
    let (room, mut lines) = (WIDTH - width(lead), vec![lead.to_owned()]);
    for word in clipped(&printable(text), LONGEST_PARAGRAPH).split(' ') {
        let word = clipped(word, room) + " ";
        match lines.last_mut() {
            Some(line) if width(line) + width(&word) <= WIDTH + 1 => *line += &word,
            _ => lines.push(" ".repeat(width(lead)) + &word),
        }
    }
    lines
}

fn heading(summary: &Summary) -> Vec<String> {
    let mut lines = paragraph("", &summary.headline());
    let mut origin = format!("Started {}, in {}", summary.job.started, summary.directory);
    if let Some(others) = summary.other_jobs() {
        origin += &format!(". {others}");
    }
    lines.extend(paragraph("", &origin));
    for warning in summary.warnings() {
        lines.extend(paragraph("Warning: ", &warning));
    }
    lines
}

fn findings(summary: &Summary) -> Vec<String> {
    if summary.findings.is_empty() {
        let verdict = match summary.is_complete {
            true => "No findings.",
            false => {
                "The report is incomplete: there are no findings in what could be read, but a cause \
                 may lie in the rest."
            }
        };
        return paragraph("", verdict);
    }
    let mut lines = vec!["Findings".into()];
    for (index, finding) in summary.findings.iter().enumerate() {
        let what = format!("{}. {}", finding.summary, finding.evidence);
        lines.extend(paragraph(&format!("{:>3}. ", index + 1), &what));
        lines.extend(paragraph("     Remedy: ", &finding.remedy));
    }
    lines
}

/// The findings are never cut. The tables give way to them, down to a row each.
pub fn render(summary: &Summary) -> String {
    let mut lines = Vec::new();
    for rows in (1..=MOST_ROWS).rev() {
        let tables = tables::all(&summary.job, rows);
        let middle = tables.iter().flat_map(|line| blocks(line));
        let parts: Vec<_> = (once(heading(summary))
            .chain(middle)
            .chain([findings(summary)]))
        .collect();
        lines = parts.join(&String::new());
        if lines.len() <= HEIGHT {
            break;
        }
    }
    (lines.iter().flat_map(|line| [line.trim_end(), "\n"])).collect()
}
