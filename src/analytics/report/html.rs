//! The report as one HTML page, with its charts in SVG.

use std::io::Write;

use anyhow::Result;
use askama::Template;

use super::pages::{Chart, Page};
use super::summary::Report;
use crate::analytics::export::write_html_page;

/// The geometry is in percent of the chart.
struct Bar {
    x: f64,
    width: f64,
    height: f64,
    series_index: usize,
    tooltip: String,
}

#[derive(Template)]
#[template(path = "report.html")]
struct ReportPage<'a> {
    report: &'a Report,
    pages: Vec<Page>,
}

impl ReportPage<'_> {
    /// The series of one interval stand side by side.
    fn list_bars(chart: &Chart) -> Vec<Bar> {
        let (maximum, interval_width) =
            (chart.find_maximum().map_or(0.0, |(value, _)| *value), 100.0 / chart.intervals.count as f64);
        let (width, mut bars) = (interval_width * 0.84 / chart.series.len() as f64, Vec::new());
        for (series_index, series) in chart.series.iter().enumerate() {
            bars.extend(series.values.iter().enumerate().filter(|(_, (value, _))| *value > 0.0).map(
                |(index, (value, text))| Bar {
                    x: interval_width * (index as f64 + 0.08) + width * series_index as f64,
                    width,
                    height: (value / maximum * 100.0).max(0.7),
                    series_index,
                    tooltip: format!("{}: {} {text}", chart.intervals.format_start(index), series.name),
                },
            ));
        }
        bars
    }
}

impl Report {
    pub fn write_html(&self, out: &mut dyn Write) -> Result<()> {
        write_html_page(&ReportPage { report: self, pages: self.build_pages() }, out)
    }
}
