//! Supervises a running job: shows its progress, passes signals on, and says what a person should know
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
use weirline::{millis, secs, status::Cause};
use weirline_query::Run;

use super::{follow::Gaps, messages::notice, options::RunArgs, progress::Progress};

/// A flag that Ctrl-C or SIGTERM sets. A second signal ends the process at once.
pub fn catch_signals() -> io::Result<Arc<AtomicBool>> {
    let is_interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, is_interrupted.clone())?;
        signal_hook::flag::register(signal, is_interrupted.clone())?;
    }
    Ok(is_interrupted)
}

/// Returns when `run` is over.
pub fn supervise(
    run: &Run,
    args: &RunArgs,
    is_live: bool,
    is_interrupted: &AtomicBool,
    mut progress: Progress,
    gaps: &mut Gaps,
) {
    if let Some(restored) = run.restored() {
        restored.skipped.iter().for_each(notice);
        notice(format!("going on from checkpoint {}", restored.checkpoint));
    }
    // A run that ends has its summary for these. Each is told once.
    let mut untold =
        if is_live { vec![late_rows, unseen_field, silent_partition] } else { Vec::new() };
    let mut last_look = Instant::now();
    while !run.wait_for(millis(50)) {
        // Files are read to their ends without the pipe, so that the other outputs are complete.
        let is_unwanted = run.is_pipe_closed() && (is_live || args.checkpoint.is_some());
        match (is_interrupted.load(Ordering::Relaxed) || is_unwanted, &args.checkpoint) {
            (false, _) => {}
            (true, Some(_)) => run.stop(),
            (true, None) => run.drain(),
        }
        progress.follow(run);
        if last_look.elapsed() > secs(2) {
            last_look = Instant::now();
            gaps.check_unfollowed();
            untold.retain(|look| {
                look(run, args).map(|text| progress.suspend(|| notice(text))).is_none()
            });
        }
    }
}

fn late_rows(run: &Run, _: &RunArgs) -> Option<String> {
    (run.late_rows() > 0)
        .then(|| "rows are arriving late and are left out; see --max-delay and --late".into())
}

fn unseen_field(run: &Run, _: &RunArgs) -> Option<String> {
    run.unseen_field().map(|unseen| format!("so far {unseen}"))
}

fn silent_partition(run: &Run, args: &RunArgs) -> Option<String> {
    let Cause::SilentPartition { partition } = run.diagnosis().cause else { return None };
    let file = run.input_name(partition);
    let part = if args.partitions.is_some() { "a partition of " } else { "" };
    (args.idle_timeout.is_none() && args.max_delay.is_some()).then(|| {
        format!("windows are waiting for {part}{file}, which is quiet; see --idle-timeout")
    })
}
