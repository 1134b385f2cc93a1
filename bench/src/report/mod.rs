//! Figures as charts, tables, files and one page.

mod chart;
mod page;
mod scale;
mod section;
mod svg;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::ValueHint::{DirPath, FilePath};
use comfy_table::{CellAlignment, Table, presets};

pub use self::{
    chart::{Axis, Bar, Chart, Panel, Plot, Point, Series, number},
    section::{Section, cores},
};

/// Where the figures of a benchmark or a study go.
#[derive(clap::Args)]
#[command(next_help_heading = "Output", about = None, long_about = None)]
pub struct Outputs {
    /// Print one line of JSON for each run of a benchmark, or each chart of a study
    #[arg(long)]
    pub json: bool,
    /// Write one page of charts, which needs no network
    #[arg(long, value_name = "FILE.html", value_hint = FilePath)]
    report: Option<PathBuf>,
    /// Write each chart as SVG, and its figures as CSV
    #[arg(long, value_name = "DIR", value_hint = DirPath)]
    export: Option<PathBuf>,
    /// Show each run live on standard error: watermarks, threads, channels and a diagnosis
    #[arg(long)]
    pub watch: bool,
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

impl Outputs {
    pub fn has_files(&self) -> bool {
        self.report.is_some() || self.export.is_some()
    }

    /// Fails now if the files cannot be written, and not after minutes of measuring. A report that
    /// is already there stays until there is a new one.
    pub fn prepare(&self) -> Result<()> {
        if let Some(dir) = &self.export {
            fs::create_dir_all(dir).with_context(|| cannot_write(dir))?;
        }
        if let Some(path) = &self.report {
            let is_new = path.symlink_metadata().is_err();
            let file = fs::File::options().append(true).create(true).open(path);
            file.map(drop).with_context(|| cannot_write(path))?;
            if is_new {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }

    pub fn write(&self, title: &str, sections: &[Section]) -> Result<()> {
        let write =
            |path: &Path, bytes: &[u8]| fs::write(path, bytes).with_context(|| cannot_write(path));
        if let Some(path) = &self.report {
            let words = std::env::args_os().skip(1).map(|word| format!(" {}", word.display()));
            let command = format!("weirline{}", words.collect::<String>());
            write(path, page::page(title, command, sections)?.as_bytes())?;
        }
        let Some(dir) = &self.export else { return Ok(()) };
        for section in sections {
            for chart in &section.charts {
                let path = dir.join(format!("{}-{}", section.name, chart.name));
                write(&path.with_extension("svg"), svg::svg(chart)?.as_bytes())?;
                let mut csv = csv::Writer::from_writer(Vec::new());
                chart.rows().iter().try_for_each(|row| csv.write_record(row))?;
                write(&path.with_extension("csv"), &csv.into_inner()?)?;
            }
        }
        Ok(())
    }
}

/// A Markdown table, in which the columns after the first `text_columns` hold numbers.
pub fn table(
    header: &[&str],
    text_columns: usize,
    rows: impl Iterator<Item = Vec<String>>,
) -> String {
    let mut table = Table::new();
    table.load_preset(presets::ASCII_MARKDOWN).set_header(header).add_rows(rows);
    table
        .column_iter_mut()
        .skip(text_columns)
        .for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table.to_string()
}
