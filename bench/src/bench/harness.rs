//! Runs setups one after another: shows how they are going, and checks their answers.

use std::io::{Write, stdout};

use anyhow::{Result, ensure};
use compact_str::CompactString;
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    Conditions, Measurement, Setup, keyed_reference,
    reference::{Answer, answer},
    workload::Query,
};
use crate::{args::Mode, watch::Watch};

pub struct Harness {
    bar: ProgressBar,
    watch: Option<Watch>,
    checks: bool,
    /// Answers worked out already, each with all of a setup that it depends on.
    answers: Vec<(Setup, Answer)>,
    most_threads: usize,
}

impl Harness {
    pub fn new(watches: bool, checks: bool) -> Result<Self> {
        let watch = watches.then(|| Watch::new(weirline::status::Cause::remedy));
        let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")?;
        let bar =
            watch.as_ref().map_or_else(|| ProgressBar::no_length().with_style(style), Watch::bar);
        Ok(Self { bar, watch, checks, answers: Vec::new(), most_threads: 0 })
    }

    /// Says what runs next.
    pub fn announce(&mut self, title: String) {
        match &mut self.watch {
            Some(watch) => watch.begin(title),
            None => self.bar.set_message(title),
        }
    }

    /// Writes to standard output, with the display out of the way.
    pub fn print(&self, text: &str) -> Result<()> {
        Ok(self.bar.suspend(|| writeln!(stdout(), "{text}"))?)
    }

    /// Runs `work`, which has the terminal to itself if runs are being watched.
    pub fn step_aside<R>(&mut self, threads: usize, work: impl FnOnce(bool) -> R) -> R {
        self.most_threads = self.most_threads.max(threads);
        if self.watch.is_some() { self.bar.suspend(|| work(true)) } else { work(false) }
    }

    /// The most threads that a run has had since the last call.
    pub fn take_most_threads(&mut self) -> usize {
        std::mem::take(&mut self.most_threads)
    }

    pub fn measure(&mut self, setup: Setup) -> Result<Measurement> {
        self.most_threads = self.most_threads.max(setup.sources + setup.workers);
        let poll = setup.poll.or(self.watch.as_ref().map(|_| Watch::PERIOD));
        let mut timeline = Vec::new();
        let mut measured = Setup { poll, ..setup }.measure(&mut |status| {
            timeline.extend(setup.conditions.keeps_timeline.then(|| status.clone()));
            if let Some(watch) = &mut self.watch {
                watch.show(status);
            }
        })?;
        measured.timeline = timeline;
        if self.checks {
            self.check(&measured)?;
            measured.checked = true;
        }
        Ok(measured)
    }

    fn check(&mut self, run: &Measurement) -> Result<()> {
        let Setup { workload, conditions: Conditions { long_tail, .. }, .. } = run.setup;
        let question = Setup {
            skew: run.setup.skew,
            events: run.setup.events,
            seed: run.setup.seed,
            partitions: run.setup.partitions,
            conditions: Conditions { long_tail, ..Conditions::default() },
            ..Setup::new(workload, Mode::PERIODIC)
        };
        let late = &run.late_events;
        let known = self.answers.iter().find(|known| known.0 == question && late.is_empty());
        let right = match (known, workload.query) {
            (Some(known), _) => known.1,
            (None, Query::Keyed(keyed)) => keyed_reference::answer(question, keyed),
            (None, Query::Windows(window)) if workload.text_keys => {
                answer::<CompactString>(question, window, late)?
            }
            (None, Query::Windows(window)) => answer::<u64>(question, window, late)?,
        };
        self.answers.extend((known.is_none() && late.is_empty()).then_some((question, right)));
        let Measurement { results, checksum, .. } = *run;
        ensure!(
            (Answer { results, checksum }, run.late) == (right, late.len() as u64),
            "wrong answer: {results} results with checksum {checksum:016x} and {} late records, \
             where the reference has {} with {:016x} and {}, in {:?}",
            run.late,
            right.results,
            right.checksum,
            late.len(),
            run.setup
        );
        Ok(())
    }
}

impl Drop for Harness {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::workload::{TICKS, WORKLOADS, Workload};

    #[test]
    fn engine_and_reference_agree_on_every_kind_of_workload() {
        let reshaped =
            ["sliding:70ms/30ms", "sliding:10ms/25ms", "session:3ms", "day"].map(|window| {
                Workload {
                    query: Query::Windows(window.parse().unwrap()),
                    keys: 500,
                    shift: 8,
                    median: true,
                    ..TICKS
                }
            });
        let mut harness = Harness::new(false, true).unwrap();
        for (workload, skew) in
            WORKLOADS.map(|w| (w, None)).into_iter().chain(reshaped.map(|w| (w, Some(0.5))))
        {
            let events = if workload.name == "slide" { 5000 } else { 100_000 };
            let setup =
                Setup { events, partitions: 3, skew, ..Setup::new(workload, Mode::Punctuated) };
            assert!(harness.measure(setup).unwrap().results > 0);
        }
    }

    #[test]
    fn a_wrong_answer_is_caught() {
        let mut harness = Harness::new(false, true).unwrap();
        let run =
            harness.measure(Setup { events: 1000, ..Setup::new(TICKS, Mode::PERIODIC) }).unwrap();
        let faults: [fn(&mut Measurement); 4] = [
            |run| run.checksum ^= 1,
            |run| run.results += 1,
            |run| run.late += 1,
            |run| (run.late, run.late_events) = (1, vec![(1, 2, 3)]),
        ];
        for fault in faults {
            let mut run = run.clone();
            fault(&mut run);
            assert!(harness.check(&run).is_err());
        }
    }
}
