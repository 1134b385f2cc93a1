//! A profile, as JSON and as text.

use std::fmt;

use indicatif::HumanCount;
use serde::Serialize;
use weirline::millis;

use super::{
    Args,
    disorder::{DELAYS, Disorder, MOST_KEYS, Stray},
};
use crate::{
    args::{WindowSpec, show},
    run::{
        schema::Schema,
        summary::{counted, round_up},
        time,
    },
};

/// The most bars of the histogram, and the length of the longest.
const BARS: usize = 12;
const BAR_WIDTH: u64 = 40;

#[derive(Serialize)]
pub struct Profile {
    rows: u64,
    behind: u64,
    p50_ms: u64,
    p90_ms: u64,
    p99_ms: u64,
    max_ms: u64,
    bad_rows: u64,
    first: Option<String>,
    last: Option<String>,
    keys: Option<usize>,
    histogram: Vec<Bar>,
    outliers: Vec<Outlier>,
    window: Option<String>,
    delays: Vec<Loss>,
    /// False where the losses are upper bounds.
    exact: bool,
    bench: String,
}

#[derive(Serialize)]
struct Bar {
    up_to_ms: u64,
    rows: u64,
}

#[derive(Serialize)]
struct Outlier {
    file: String,
    line: u64,
    time: String,
    /// From the largest earlier time: negative for a row that is behind it.
    ahead_ms: i64,
}

#[derive(Serialize)]
pub struct Loss {
    pub max_delay_ms: u64,
    pub lost: u64,
}

impl Profile {
    pub fn new(
        args: &Args,
        disorder: &Disorder,
        schema: &Schema,
        bad_rows: u64,
        delays: Vec<Loss>,
        exact: bool,
    ) -> Self {
        let at = |millis| time::format(millis, &args.input.zone);
        let outlier = |stray: &Stray, sign: i64| Outlier {
            file: schema.file_name(stray.origin).into(),
            line: stray.origin.line(),
            time: at(stray.time),
            ahead_ms: sign * stray.distance as i64,
        };
        let behind = disorder.furthest_behind.iter().map(|stray| outlier(stray, -1));
        // A jump matters only if rows stay behind it.
        let ahead = disorder.furthest_ahead.iter().filter(|_| disorder.behind.max > 0);
        Self {
            rows: disorder.rows,
            behind: disorder.behind.above(0),
            p50_ms: disorder.percentile(0.5),
            p90_ms: disorder.percentile(0.9),
            p99_ms: disorder.percentile(0.99),
            max_ms: disorder.behind.max,
            bad_rows,
            first: disorder.span.map(|(first, _)| at(first)),
            last: disorder.span.map(|(_, last)| at(last)),
            keys: (!args.input.keys.is_empty()).then_some(disorder.keys.len()),
            histogram: histogram(disorder),
            outliers: behind.chain(ahead.map(|stray| outlier(stray, 1))).collect(),
            window: args.window.map(|window| window.to_string()),
            delays,
            exact,
            bench: bench_command(args, disorder),
        }
    }
}

fn histogram(disorder: &Disorder) -> Vec<Bar> {
    let ladder = &disorder.behind;
    let first = (0..DELAYS.len()).rfind(|&step| ladder.above(step) == ladder.above(0)).unwrap_or(0);
    let last = DELAYS.partition_point(|&delay| delay < ladder.max);
    let stride = last.saturating_sub(first).div_ceil(BARS).max(1);
    let bar = |from: usize| {
        let to = Some(from + stride).filter(|&to| to < last);
        let rows = ladder.above(from) - to.map_or(0, |to| ladder.above(to));
        Bar { up_to_ms: to.map_or(ladder.max, |to| DELAYS[to]), rows }
    };
    (first..last).step_by(stride).map(bar).collect()
}

fn bench_command(args: &Args, disorder: &Disorder) -> String {
    let mut command = format!(
        "weirline bench --workload tumble --disorder {}",
        round_up(disorder.percentile(0.99))
    );
    if !args.input.keys.is_empty() && !disorder.keys.is_empty() {
        command += &format!(" --keys {}", disorder.keys.len());
        command.extend(
            Some(disorder.skew()).filter(|&skew| skew > 0.0).map(|skew| format!(" --skew {skew}")),
        );
    }
    command.extend(args.window.map(|window| match window {
        WindowSpec::Day => " --window tumbling:24h".into(),
        window => format!(" --window {window}"),
    }));
    command
}

/// A duration to three digits or so.
fn roughly(millis: u64) -> String {
    let units = [
        ("years", 31_557_600_000),
        ("d", 86_400_000),
        ("h", 3_600_000),
        ("min", 60_000),
        ("s", 1000),
    ];
    let Some((unit, size)) = units.into_iter().find(|(_, size)| millis >= *size) else {
        return format!("{millis} ms");
    };
    let count = millis as f64 / size as f64;
    let precision = if count < 10.0 { 100.0 } else { 10.0 };
    format!("{} {unit}", (count * precision).round() / precision)
}

impl Profile {
    fn share(&self, rows: u64) -> String {
        match 100.0 * rows as f64 / self.rows.max(1) as f64 {
            share if rows > 0 && share < 0.005 => "<0.01%".into(),
            share => format!("{share:.2}%"),
        }
    }

    fn write_disorder(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [p50, p90, p99, max] =
            [self.p50_ms, self.p90_ms, self.p99_ms, self.max_ms].map(roughly);
        writeln!(
            f,
            "{} ({}) behind an earlier row",
            HumanCount(self.behind),
            self.share(self.behind)
        )?;
        writeln!(f, "by p50 {p50}, p90 {p90}, p99 {p99}, max {max}\n\nBehind by up to")?;
        let most = self.histogram.iter().map(|bar| bar.rows).max().unwrap_or(1);
        for &Bar { up_to_ms, rows } in &self.histogram {
            let bar = "#".repeat((rows * BAR_WIDTH).div_ceil(most) as usize);
            let line =
                format!("{:>12} {:>13}  {bar}", roughly(up_to_ms), HumanCount(rows).to_string());
            writeln!(f, "{}", line.trim_end())?;
        }
        writeln!(f, "\nOutliers")?;
        for Outlier { file, line, time, ahead_ms } in &self.outliers {
            let side = if *ahead_ms < 0 { "behind" } else { "ahead" };
            writeln!(
                f,
                "  {file}, line {line}: {time} is {} {side}",
                roughly(ahead_ms.unsigned_abs())
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", counted(self.rows, "row"))?;
        if let Some(keys) = self.keys {
            let bound = if keys == MOST_KEYS { "at least " } else { "" };
            write!(f, " with {bound}{}", counted(keys as u64, "key"))?;
        }
        if let (Some(first), Some(last)) = (&self.first, &self.last) {
            write!(f, " from {first} to {last}")?;
        }
        if self.bad_rows > 0 {
            write!(f, ", and {} that cannot be read", HumanCount(self.bad_rows))?;
        }
        writeln!(f)?;
        match self.behind {
            0 => writeln!(f, "None is behind an earlier row.")?,
            _ => self.write_disorder(f)?,
        }
        let what = self
            .window
            .as_ref()
            .map_or("behind the watermark".into(), |window| format!("lost from {window}"));
        writeln!(f, "\n --max-delay   rows {what}{}", if self.exact { "" } else { ", at most" })?;
        for &Loss { max_delay_ms, lost } in &self.delays {
            let delay = if lost == 0 { round_up(max_delay_ms) } else { show(millis(max_delay_ms)) };
            writeln!(
                f,
                "{delay:>12} {:>13} {:>8}",
                HumanCount(lost).to_string(),
                self.share(lost)
            )?;
        }
        write!(f, "\nTo measure the engine on a stream of this shape:\n  {}", self.bench)
    }
}
