//! How far a long read has come.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use indicatif::{ProgressBar, ProgressStyle};
use weirline::{Handle, files::Input, status::Cause};

use crate::watch::Watch;

/// A bar of the bytes read, which appears on a terminal once a read has lasted a while.
pub struct Progress {
    read: Vec<Arc<AtomicU64>>,
    /// `None` where the end is not known.
    total: Option<u64>,
    bar: ProgressBar,
    is_wanted: bool,
    watch: Option<Watch>,
}

impl Progress {
    /// Has `inputs` report to a new bar, which `is_wanted` unless results go to the terminal too.
    pub fn attach(inputs: &mut [Input], files: &[PathBuf], is_wanted: bool) -> Self {
        let read: Vec<Arc<AtomicU64>> = inputs.iter().map(|_| Arc::default()).collect();
        for (input, read) in inputs.iter_mut().zip(&read) {
            *input = input.clone().report_progress(read.clone());
        }
        let length = |(input, path): (&Input, &PathBuf)| {
            Some(path.metadata().ok().filter(|_| !input.is_live())?.len())
        };
        let total = inputs.iter().zip(files).map(length).sum();
        Self {
            read,
            total,
            bar: ProgressBar::hidden(),
            is_wanted: is_wanted && io::stderr().is_terminal(),
            watch: None,
        }
    }

    /// Shows the job's whole status in place of the bar.
    pub fn watch(&mut self, title: String) {
        let watch = self.watch.insert(Watch::new(remedy));
        watch.begin(title);
        self.bar = watch.bar();
    }

    pub fn follow(&mut self, job: &Handle) {
        match &mut self.watch {
            Some(watch) => watch.show(job.status()),
            None => self
                .update(|| job.status().partitions.iter().map(|partition| partition.records).sum()),
        }
    }

    pub fn update(&mut self, rows: impl FnOnce() -> u64) {
        if !self.is_wanted {
            return;
        }
        if self.bar.is_hidden() && self.bar.elapsed() > Duration::from_millis(500) {
            let (bar, template) = match self.total {
                Some(total) => {
                    (ProgressBar::new(total), "{wide_bar} {percent}%  {msg}  {eta} left")
                }
                None => (ProgressBar::new_spinner(), "{spinner} {msg}"),
            };
            self.bar = bar
                .with_style(ProgressStyle::with_template(template).expect("the template is valid"));
        }
        self.bar.set_message(format!("{} rows", indicatif::HumanCount(rows())));
        self.bar.set_position(self.read.iter().map(|read| read.load(Ordering::Relaxed)).sum());
    }

    /// Runs `print` with the bar out of its way.
    pub fn suspend(&self, print: impl FnOnce()) {
        self.bar.suspend(print);
    }
}

/// What to do about a cause, in the command's own terms.
fn remedy(cause: Cause) -> &'static str {
    match cause {
        Cause::SilentPartition { .. } => "--idle-timeout goes on without a quiet partition.",
        Cause::NoWatermark { .. } => "Without --max-delay, windows fire at the end of input.",
        Cause::SlowSink { .. } => "Whatever takes the output is the limit.",
        Cause::WatermarkStorm { .. } => "--watermarks punctuated coalesces them.",
        Cause::BusyWorker { .. } => "More --workers help if there are cores for them.",
        Cause::SlowCheckpoint => "Raise --checkpoint-every.",
        _ => "",
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
