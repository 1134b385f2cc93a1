//! Attends a running job: shows its progress, passes signals on, and says what a person should know
//! before it ends.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use signal_hook::consts::{SIGINT, SIGTERM};
use weirline::{Report, Running, millis, secs, status::Cause};

use super::{Run, messages::notice, progress::Progress};

/// A flag that Ctrl-C or SIGTERM sets. A second signal ends the process at once.
pub fn catch_signals() -> io::Result<Arc<AtomicBool>> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, is_interrupted.clone())?;
        signal_hook::flag::register(signal, is_interrupted.clone())?;
    }
    Ok(is_interrupted)
}

impl Run<'_> {
    pub(super) fn watch(
        &self,
        running: Running,
        is_interrupted: &AtomicBool,
        mut progress: Progress,
    ) -> Result<Report, weirline::Error> {
        if let Some(restored) = running.restored() {
            restored.skipped.iter().for_each(notice);
            notice(format!("going on from checkpoint {}", restored.checkpoint));
        }
        // A run that ends has its summary for these. Each is told once.
        let mut untold = if self.is_live {
            vec![Self::late_rows, Self::unseen_field, Self::silent_partition]
        } else {
            Vec::new()
        };
        let mut last_look = Instant::now();
        while !running.wait_for(millis(50)) {
            match (is_interrupted.load(Ordering::Relaxed), &self.args.checkpoint) {
                (false, _) => {}
                (true, Some(_)) => running.stop(),
                (true, None) => running.drain(),
            }
            progress.follow(&running);
            if last_look.elapsed() > secs(2) {
                last_look = Instant::now();
                untold.retain(|look| {
                    look(self, &running).map(|text| progress.suspend(|| notice(text))).is_none()
                });
            }
        }
        running.join()
    }

    fn late_rows(&self, _: &Running) -> Option<String> {
        (self.tallies.late.lock().rows > 0)
            .then(|| "rows are arriving late and are left out; see --max-delay and --late".into())
    }

    fn unseen_field(&self, _: &Running) -> Option<String> {
        self.schema.unseen_field().map(|unseen| format!("so far {unseen}"))
    }

    fn silent_partition(&self, running: &Running) -> Option<String> {
        let Cause::SilentPartition { partition } = running.diagnosis().cause else { return None };
        let file = self.schema.input_name(partition / self.args.partitions.unwrap_or(1));
        let part = if self.args.partitions.is_some() { "a partition of " } else { "" };
        (self.args.idle_timeout.is_none() && self.args.max_delay.is_some()).then(|| {
            format!("windows are waiting for {part}{file}, which is quiet; see --idle-timeout")
        })
    }
}
