//! `--watch`: a running job's status, redrawn in place on standard error.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use console::{Style, Term, style, truncate_str};
use indicatif::{ProgressBar, ProgressStyle};
use weirline::{
    END_OF_TIME, Status,
    internal::printable,
    status::{Cause, PartitionState, Percentiles, ThreadStatus},
};

use crate::{report::number, run::messages::notice};

/// How a thread can spend its time: the name, the mark in a bar, the colour, and the seconds.
type TimeUse = (&'static str, &'static str, &'static str, fn(&ThreadStatus) -> f64);

const TIME_USES: [TimeUse; 6] = [
    ("busy", "█", "green", |thread| thread.busy),
    ("blocked", "▓", "red", |thread| thread.blocked),
    ("in sink", "▒", "magenta", |thread| thread.in_sink),
    ("paused", "░", "yellow", |thread| thread.paused),
    ("checkpoint", "▚", "blue", |thread| thread.checkpointing),
    ("waiting", "·", "dim", |thread| thread.waiting),
];
const MOST_ROWS: usize = 13;
const BAR: usize = 24;
/// The seconds that rates, shares and the diagnosis go by.
const RECENT: f64 = 1.0;

pub struct Watch {
    bar: ProgressBar,
    title: String,
    remedy: fn(Cause) -> &'static str,
    /// The oldest first.
    history: VecDeque<Status>,
    last_line: Instant,
}

impl Watch {
    /// How often to [`show`](Self::show).
    pub const PERIOD: Duration = Duration::from_millis(100);

    pub fn new(remedy: fn(Cause) -> &'static str) -> Self {
        let style = ProgressStyle::with_template("{msg}").expect("the template is valid");
        let (bar, history) =
            (ProgressBar::no_length().with_style(style), [Status::default()].into());
        Self { bar, title: String::new(), remedy, history, last_line: Instant::now() }
    }

    /// What it draws with, to be suspended round anything else that writes to the terminal.
    pub fn bar(&self) -> ProgressBar {
        self.bar.clone()
    }

    /// The statuses that follow are another job's.
    pub fn begin(&mut self, title: String) {
        (self.title, self.history) = (title, [Status::default()].into());
    }

    /// Redraws the view. Without a terminal, writes the diagnosis once a second.
    pub fn show(&mut self, status: Status) {
        let earlier = &self.history[0];
        if !self.bar.is_hidden() {
            let (height, width) = Term::stderr().size();
            self.bar.set_message(self.frame(&status, earlier, height.into(), width.into()));
        } else if self.last_line.elapsed() >= Duration::from_secs(1) {
            self.last_line = Instant::now();
            let diagnosis = status.diagnose(earlier);
            notice(format!("{}: {}. {diagnosis}", self.title, diagnosis.cause.name()));
        }
        while self.history.get(1).is_some_and(|next| status.seconds - next.seconds >= RECENT) {
            self.history.pop_front();
        }
        self.history.push_back(status);
    }

    fn frame(&self, status: &Status, earlier: &Status, height: usize, width: usize) -> String {
        let (recent, diagnosis) = (status.since(earlier), status.diagnose(earlier));
        let read =
            |status: &Status| status.partitions.iter().map(|p| p.records as f64).sum::<f64>();
        let late: u64 = status.operators.iter().map(|operator| operator.counts.late).sum();
        let colour = match diagnosis.cause {
            Cause::Healthy => "green.bold",
            Cause::AllQuiet | Cause::BusyWorker { .. } => "yellow.bold",
            _ => "red.bold",
        };
        let mut lines = vec![
            paint("bold", &safe(&self.title)),
            format!(
                "{:.1} s   {} records   {} a second   {late} late   {}",
                status.seconds,
                number(read(status)),
                number(read(&recent) / recent.seconds),
                paint(colour, &format!("● {}", diagnosis.cause.name())),
            ),
            format!(
                "watermark transit {}   firing {}",
                percentiles(status.watermark_transit),
                percentiles(status.firing_latency)
            ),
            String::new(),
        ];
        let words = format!("{diagnosis} {}", (self.remedy)(diagnosis.cause));
        let words = wrap(&words, width);
        let tables = [partitions(status, &recent), threads(&recent), workers(&recent)];
        // The words come last and have room to spare, so that the tables do not jump as they change.
        let room = height.saturating_sub(lines.len() + words.len().max(5) + 1);
        let needed =
            |rows: usize| tables.iter().map(|table| table.len().min(rows) + 1).sum::<usize>();
        let rows = (2..=MOST_ROWS).rfind(|&rows| needed(rows) <= room).unwrap_or(2);
        for table in &tables {
            lines.extend(table.iter().take(rows).cloned());
            lines.push(match table.get(rows..) {
                None | Some([]) => String::new(),
                Some([last]) => last.clone(),
                Some(hidden) => paint("dim", &format!("… {} more", hidden.len())),
            });
        }
        lines.extend(words);
        let lines = lines.iter().take(height.saturating_sub(1));
        lines.map(|line| truncate_str(line, width, "…")).collect::<Vec<_>>().join("\n")
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn paint(look: &str, text: &str) -> String {
    Style::from_dotted_str(look).for_stderr().apply_to(text).to_string()
}

fn heading(text: String) -> String {
    style(text).for_stderr().underlined().to_string()
}

/// A user's text, on one line and unable to steer the terminal.
fn safe(text: &str) -> String {
    printable(text).replace('\n', " ")
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| line.len() + word.len() < width) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.into()),
        }
    }
    lines
}

fn percentiles(micros: Percentiles) -> String {
    let [p50, p99] = [micros.p50, micros.p99].map(|micros| number(micros as f64 / 1e3));
    if micros.count > 0 { format!("p50 {p50}, p99 {p99} ms") } else { "–".into() }
}

fn moment(watermark: Option<i64>) -> String {
    match watermark.map(|time| (time, jiff::Timestamp::from_millisecond(time))) {
        None => "none".into(),
        Some((END_OF_TIME, _)) => "the end".into(),
        Some((_, Ok(time))) => format!("{time:.3}"),
        Some((time, Err(_))) => time.to_string(),
    }
}

fn seconds(millis: Option<u64>) -> String {
    number(millis.map_or(f64::NAN, |millis| millis as f64 / 1e3))
}

fn name(status: &Status, operator: usize, index: usize) -> String {
    format!("{}[{index}]", truncate_str(&safe(&status.operators[operator].name), 14, "…"))
}

/// With more than a few, those furthest behind come first.
fn partitions(status: &Status, recent: &Status) -> Vec<String> {
    let mut all: Vec<_> = status.partitions.iter().zip(&recent.partitions).collect();
    if all.len() > 4 {
        all.sort_by_key(|(now, _)| (now.state == PartitionState::Ended, now.watermark));
    }
    let row = |[name, state, watermark, lag, rate, late]: [&str; 6]| {
        format!("{name:<18}{state:<9}{watermark:<25}{lag:>8}{rate:>11}{late:>8}")
    };
    let header = heading(row(["partition", "state", "watermark", "lag s", "records/s", "late"]));
    let rows = all.into_iter().map(|(now, lately)| {
        row([
            &name(status, now.operator, now.index),
            &now.state.to_string(),
            &moment(now.watermark),
            &seconds(now.lag_ms),
            &number(lately.records as f64 / recent.seconds),
            &number(now.late as f64),
        ])
    });
    [header].into_iter().chain(rows).collect()
}

/// With more than a few, the busiest come first.
fn threads(recent: &Status) -> Vec<String> {
    let mut all: Vec<_> = recent.threads.iter().enumerate().collect();
    if all.len() > 8 {
        all.sort_by(|(_, a), (_, b)| (b.busy + b.in_sink).total_cmp(&(a.busy + a.in_sink)));
    }
    let row = |(position, thread): (usize, &ThreadStatus)| {
        let (mut bar, mut words, mut reached, mut drawn) = (String::new(), Vec::new(), 0.0, 0);
        for (name, mark, colour, seconds) in TIME_USES {
            let share = thread.share(seconds(thread));
            reached += share;
            let cells = ((reached * BAR as f64).round() as usize).clamp(drawn, BAR) - drawn;
            (bar, drawn) = (bar + &paint(colour, &mark.repeat(cells)), drawn + cells);
            if share >= 0.05 && (name != "waiting" || words.len() < 2) {
                words.push(paint(colour, &format!("{name} {:.0}%", 100.0 * share)));
            }
        }
        let senders = recent.senders.iter().filter(|sender| sender.thread == position);
        words.extend(senders.map(|sender| format!("sends: {}", sender.mode)));
        let name = name(recent, thread.operator, thread.index);
        format!("{name:<18}{bar}{}  {}", " ".repeat(BAR - drawn), words.join(", "))
    };
    let header = heading(format!("{:<18}{:<61}", "thread", "its time in the last second"));
    [header].into_iter().chain(all.into_iter().map(row)).collect()
}

fn workers(recent: &Status) -> Vec<String> {
    let mut all: Vec<_> = recent.workers.iter().collect();
    if all.len() > 8 {
        all.sort_by_key(|worker| std::cmp::Reverse(worker.channel.depth));
    }
    let row = |[name, channel, fill, watermarks, skew, panes, keys]: [&str; 7]| {
        format!("{name:<18}{channel:>9}{fill:>11}{watermarks:>14}{skew:>9}{panes:>9}{keys:>9}")
    };
    let header =
        row(["worker", "channel", "per batch", "watermarks/s", "skew s", "windows", "keys"]);
    let rows = all.into_iter().map(|worker| {
        let channel = worker.channel;
        row([
            &name(recent, worker.operator, worker.index),
            &format!("{}/{}", channel.depth, channel.capacity),
            &number((channel.records + channel.fragments) as f64 / channel.batches as f64),
            &number(channel.watermarks as f64 / recent.seconds),
            &seconds(worker.skew_ms),
            &number(worker.open.panes as f64),
            &number(worker.open.entries as f64),
        ])
    });
    [heading(header)].into_iter().chain(rows).collect()
}

#[cfg(test)]
mod tests {
    use console::{measure_text_width, strip_ansi_codes};
    use weirline::{Job, Watermarks, source};

    use super::*;

    #[test]
    fn a_frame_fits_any_terminal_and_names_stay_text() {
        let job = Job::new();
        let partitions = (0..50).map(|_| source::collection([1000_i64]));
        job.read(partitions, Watermarks::ascending(|&time| time)).named("\x1b[2J\n").for_each(drop);
        let (status, mut watch) = (job.run().unwrap().status, Watch::new(Cause::remedy));
        watch.begin("\x1b]0;title\x07".into());
        for (height, width) in [(24, 80), (60, 200), (5, 20), (0, 1)] {
            let frame = watch.frame(&status, &Status::default(), height, width);
            assert!(frame.lines().count() < height.max(1));
            assert!(frame.lines().all(|line| measure_text_width(line) <= width));
            assert!(!frame.contains("\x1b[2J") && !frame.contains('\x07'));
            assert!(height < 24 || strip_ansi_codes(&frame).contains("more"));
        }
    }
}
