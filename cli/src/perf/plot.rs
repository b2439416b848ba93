//! The figures as a picture: latency and bandwidth against size, with a line for each test.

use std::error::Error;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::client::Row;
use super::table;

const COLOURS: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(0, 0, 0),
];

/// The values' span, with a margin on a logarithmic axis.
fn span(values: impl Iterator<Item = f64> + Clone) -> std::ops::Range<f64> {
    values.clone().fold(f64::MAX, f64::min) / 2.0..values.fold(0.0, f64::max) * 2.0
}

fn draw_panel(
    area: &DrawingArea<SVGBackend, Shift>,
    rows: &[Row],
    (title, unit): (&str, &str),
    figure: fn(&Row) -> f64,
) -> Result<(), Box<dyn Error>> {
    let sizes = span(rows.iter().map(|row| row.case.size as f64));
    let mut chart = ChartBuilder::on(area)
        .caption(format!("{title} over {}", rows[0].link), ("sans-serif", 20))
        .margin(15)
        .x_label_area_size(30)
        .y_label_area_size(70)
        .build_cartesian_2d(
            (sizes.start.max(1.0)..sizes.end).log_scale().base(2.0),
            span(rows.iter().map(figure)).log_scale(),
        )?;
    (chart.configure_mesh())
        .max_light_lines(0)
        .x_labels(8)
        .x_label_formatter(&|&size| table::size(size.round() as usize))
        .y_label_formatter(&|&value| table::scaled(value, unit))
        .draw()?;
    for series in rows.chunk_by(|a, b| a.case.test == b.case.test) {
        let test = series[0].case.test;
        let style = COLOURS[test as usize].filled().stroke_width(2);
        let points = series.iter().map(|row| (row.case.size as f64, figure(row)));
        (chart.draw_series(LineSeries::new(points, style).point_size(3))?)
            .label(test.to_string())
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    (chart.configure_series_labels())
        .position(SeriesLabelPosition::UpperLeft)
        .background_style(WHITE)
        .draw()?;
    Ok(())
}

fn draw(rows: &[Row], svg: &mut String) -> Result<(), Box<dyn Error>> {
    let whole = SVGBackend::with_string(svg, (1100, 440)).into_drawing_area();
    whole.fill(&WHITE)?;
    let (left, right) = whole.split_horizontally(550);
    draw_panel(&left, rows, ("Latency", "s"), |row| row.latency)?;
    draw_panel(&right, rows, ("Bandwidth", "B/s"), Row::bandwidth)?;
    Ok(whole.present()?)
}

/// `rows` is not empty.
pub fn write(rows: &[Row], path: &Path) -> io::Result<()> {
    let mut svg = String::new();
    draw(rows, &mut svg).map_err(|cause| io::Error::other(cause.to_string()))?;
    File::create_new(path)?.write_all(svg.as_bytes())
}
