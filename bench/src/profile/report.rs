//! A profile, as JSON and as text.

use std::fmt;

use indicatif::HumanCount;
use serde::Serialize;
use weirline::millis;
use weirline_query::{
    Zone,
    profile::{Bar, Loss, MOST_KEYS, Profile},
};

use crate::{
    args::{WindowSpec, show},
    run::summary::{counted, round_up},
};

/// The length of the histogram's longest bar.
const BAR_WIDTH: u64 = 40;

/// A profile with its times in a zone, and what to do next.
#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    profile: Profile,
    first: Option<String>,
    last: Option<String>,
    outliers: Vec<OutlierRow>,
    window: Option<String>,
    bench: String,
}

#[derive(Serialize)]
struct OutlierRow {
    file: String,
    line: u64,
    time: String,
    ahead_ms: i64,
}

impl Report {
    pub fn new(profile: Profile, window: Option<WindowSpec>, zone: &Zone) -> Self {
        let outliers = profile.outliers.iter().map(|row| OutlierRow {
            file: row.file.clone(),
            line: row.line,
            time: zone.format(row.time),
            ahead_ms: row.ahead_ms,
        });
        Self {
            first: profile.span.map(|(first, _)| zone.format(first)),
            last: profile.span.map(|(_, last)| zone.format(last)),
            outliers: outliers.collect(),
            window: window.map(|window| window.to_string()),
            bench: bench_command(&profile, window),
            profile,
        }
    }
}

fn bench_command(profile: &Profile, window: Option<WindowSpec>) -> String {
    let mut command =
        format!("weirline bench --workload tumble --disorder {}", round_up(profile.p99_ms));
    command.extend(profile.keys.filter(|&keys| keys > 0).map(|keys| format!(" --keys {keys}")));
    command.extend((profile.skew > 0.0).then(|| format!(" --skew {}", profile.skew)));
    // The benchmark has no calendar, so its windows are of about the same size.
    command.extend(window.and_then(|window| match window {
        WindowSpec::Day => Some(" --window tumbling:24h".into()),
        WindowSpec::Weeks(count) => Some(format!(" --window tumbling:{}d", 7 * count)),
        WindowSpec::Month => Some(" --window tumbling:30d".into()),
        WindowSpec::Year => Some(" --window tumbling:365d".into()),
        WindowSpec::All => None,
        window => Some(format!(" --window {window}")),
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

impl Report {
    fn share(&self, rows: u64) -> String {
        match 100.0 * rows as f64 / self.profile.rows.max(1) as f64 {
            share if rows > 0 && share < 0.005 => "<0.01%".into(),
            share => format!("{share:.2}%"),
        }
    }

    fn write_disorder(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [p50, p90, p99, max] =
            [self.profile.p50_ms, self.profile.p90_ms, self.profile.p99_ms, self.profile.max_ms]
                .map(roughly);
        writeln!(
            f,
            "{} ({}) behind an earlier row",
            HumanCount(self.profile.behind),
            self.share(self.profile.behind)
        )?;
        writeln!(f, "by p50 {p50}, p90 {p90}, p99 {p99}, max {max}\n\nBehind by up to")?;
        let most = self.profile.histogram.iter().map(|bar| bar.rows).max().unwrap_or(1);
        for &Bar { up_to_ms, rows, .. } in &self.profile.histogram {
            let bar = "#".repeat((rows * BAR_WIDTH).div_ceil(most) as usize);
            let line =
                format!("{:>12} {:>13}  {bar}", roughly(up_to_ms), HumanCount(rows).to_string());
            writeln!(f, "{}", line.trim_end())?;
        }
        writeln!(f, "\nOutliers")?;
        for OutlierRow { file, line, time, ahead_ms } in &self.outliers {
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

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", counted(self.profile.rows, "row"))?;
        if let Some(keys) = self.profile.keys {
            let bound = if keys == MOST_KEYS { "at least " } else { "" };
            write!(f, " with {bound}{}", counted(keys as u64, "key"))?;
        }
        if let (Some(first), Some(last)) = (&self.first, &self.last) {
            write!(f, " from {first} to {last}")?;
        }
        if self.profile.bad_rows > 0 {
            write!(f, ", and {} that cannot be read", HumanCount(self.profile.bad_rows))?;
        }
        writeln!(f)?;
        match self.profile.behind {
            0 => writeln!(f, "None is behind an earlier row.")?,
            _ => self.write_disorder(f)?,
        }
        let what = self
            .window
            .as_ref()
            .map_or("behind the watermark".into(), |window| format!("lost from {window}"));
        writeln!(
            f,
            "\n --max-delay   rows {what}{}",
            if self.profile.exact { "" } else { ", at most" }
        )?;
        for &Loss { max_delay_ms, lost, .. } in &self.profile.delays {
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
