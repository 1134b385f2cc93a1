//! `weirline study`: experiments on backpressure, one scenario a file.
//!
//! Each is a series of `bench` runs under some [`Conditions`](crate::bench::Conditions), so all of
//! them share its job and its check.

mod disorder;
mod fanout;
mod frequency;
mod load;
mod scenario;
mod settings;
mod slow_sink;
mod straggler;

use std::io::{Write, stdout};

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use serde::Serialize;

use self::{scenario::Scenario, settings::Settings};
use crate::{
    bench::Harness,
    report::{Chart, Outputs, Plot, Section, Series, number, table},
    run::messages::bad_usage,
};

/// Run experiments on watermark backpressure, on the real engine
///
/// With no scenario it runs all six, which takes about two minutes. Every run's answer is checked.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weirline study --report report.html
  weirline study --list
  weirline study slow-sink --set capacities=8,512 --set duration=20s --watch")]
pub struct StudyArgs {
    /// The scenarios to run [default: all]
    #[arg(value_name = "SCENARIO", value_parser = PossibleValuesParser::new(SCENARIOS.map(|s| s.name)))]
    scenarios: Vec<String>,
    /// Change a setting, in each scenario that has it
    #[arg(long, value_name = "NAME=VALUES", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Name the scenarios and their settings, and run nothing
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    outputs: Outputs,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, values) = text.split_once('=').ok_or("expected NAME=VALUES")?;
    Ok((name.into(), values.into()))
}

const SCENARIOS: [&Scenario; 6] = [
    &frequency::SCENARIO,
    &load::SCENARIO,
    &fanout::SCENARIO,
    &straggler::SCENARIO,
    &slow_sink::SCENARIO,
    &disorder::SCENARIO,
];

/// A line of `--json`.
#[derive(Serialize)]
struct JsonLine<'a> {
    scenario: &'a str,
    settings: std::collections::BTreeMap<&'a str, String>,
    cores: usize,
    most_threads: usize,
    #[serde(flatten)]
    chart: &'a Chart,
}

pub fn main(args: &StudyArgs) -> Result<()> {
    let wanted =
        |s: &&Scenario| args.scenarios.is_empty() || args.scenarios.iter().any(|n| n == s.name);
    let chosen: Vec<_> = SCENARIOS.into_iter().filter(wanted).collect();
    if args.list {
        return list(&chosen);
    }
    let known =
        |name: &str| chosen.iter().flat_map(|s| s.settings).any(|setting| setting.name == name);
    if let Some((name, _)) = args.set.iter().find(|(name, _)| !known(name)) {
        bad_usage(format!("no scenario chosen has the setting {name:?}; --list names them"));
    }
    let settings = chosen.iter().map(|scenario| Settings::new(scenario.settings, &args.set));
    let settings =
        settings.collect::<Result<Vec<_>, _>>().unwrap_or_else(|problem| bad_usage(problem));
    args.outputs.prepare()?;

    let (mut harness, mut sections) = (Harness::new(args.outputs.watch, true)?, Vec::new());
    for (&Scenario { name, about, run, .. }, settings) in chosen.into_iter().zip(settings) {
        let charts = run(&mut harness, &settings)?;
        let most_threads = harness.take_most_threads();
        sections.push(Section { name, about, settings: settings.texts(), most_threads, charts });
        // Written as it grows, so that an interrupted study leaves what it had found.
        args.outputs.write("Watermark backpressure in Weirline", &sections)?;
        let section = &sections[sections.len() - 1];
        harness.print(&if args.outputs.json { json(section)? } else { text(section) })?;
    }
    Ok(())
}

fn list(scenarios: &[&Scenario]) -> Result<()> {
    for Scenario { name, about, settings, .. } in scenarios {
        let rows = settings.iter().map(|s| [s.name, s.default, s.about].map(String::from).into());
        let table = table(&["setting", "default", "meaning"], 3, rows);
        writeln!(stdout(), "# {name}\n\n{about}\n\n{table}\n")?;
    }
    Ok(())
}

fn json(section: &Section) -> Result<String> {
    let Section { name: scenario, most_threads, .. } = *section;
    let line = |chart| {
        let settings = section.settings.iter().cloned().collect();
        serde_json::to_string(&JsonLine {
            scenario,
            settings,
            cores: crate::report::cores(),
            most_threads,
            chart,
        })
    };
    Ok(section.charts.iter().map(line).collect::<Result<Vec<_>, _>>()?.join("\n"))
}

fn text(section: &Section) -> String {
    let charts = section.charts.iter().map(|chart| {
        let figures = figures(&chart.plot).map_or(String::new(), |table| format!("{table}\n\n"));
        format!("\n## {}\n\n{figures}{}\n", chart.title, chart.finding)
    });
    format!("# {}\n\n{}\n{}", section.name, section.preamble(), charts.collect::<String>())
}

/// A chart's figures as a table, unless they are a course over time.
fn figures(plot: &Plot) -> Option<String> {
    match plot {
        Plot::Lines { band: Some(_), .. } => None,
        Plot::Lines { x, y, series, .. } => {
            let mut xs: Vec<_> = series.iter().flat_map(|line| &line.points).map(|p| p.x).collect();
            xs.sort_by(f64::total_cmp);
            xs.dedup();
            let cell = |line: &Series, x| number(line.at(x));
            let row = |x| {
                [number(x)].into_iter().chain(series.iter().map(|line| cell(line, x))).collect()
            };
            let header: Vec<_> =
                [&*x.label].into_iter().chain(series.iter().map(|line| &*line.name)).collect();
            Some(format!("{}:\n\n{}", y.label, table(&header, 0, xs.into_iter().map(row))))
        }
        Plot::Bars { panels, .. } => {
            let rows = panels.first()?.bars.iter().enumerate().map(|(row, bar)| {
                let cells =
                    panels.iter().map(|p| number(p.bars[row].point.map_or(f64::NAN, |p| p.y)));
                [bar.name.clone()].into_iter().chain(cells).collect()
            });
            let header: Vec<_> = [""].into_iter().chain(panels.iter().map(|p| &*p.label)).collect();
            Some(table(&header, 1, rows))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_checked_before_anything_runs() {
        SCENARIOS
            .iter()
            .for_each(|scenario| assert!(Settings::new(scenario.settings, &[]).is_ok()));
        let read = |name: &str, text: &str| {
            Settings::new(disorder::SCENARIO.settings, &[(name.into(), text.into())])
        };
        assert_eq!(read("bounds", "1s,0,5ms,0").unwrap().all("bounds"), [0.0, 5.0, 1000.0]);
        for (name, text) in
            [("bounds", "5"), ("workers", "0"), ("workers", "1,2"), ("shares", "1"), ("rate", "")]
        {
            assert!(read(name, text).is_err(), "{name}={text}");
        }
    }
}
