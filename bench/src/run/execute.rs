//! Takes a run from its flags to its summary, whatever its rows come from.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use weirline::{
    Checkpoints, Sink,
    files::{FileSink, Input, JsonLines, Output},
};
use weirline_query::{Error, Outputs, Query, Results, Run, Summary};

use super::{
    follow::Gaps,
    messages::{REJECTS, bad_usage, notice, query_error, sink_error},
    options::RunArgs,
    progress::Progress,
    summary, watch,
};

pub fn progress(args: &RunArgs, inputs: &mut [Input]) -> Progress {
    let is_bar_wanted = args.output.is_some() || !io::stdout().is_terminal();
    if args.watch && !is_bar_wanted && io::stderr().is_terminal() {
        bad_usage("--watch needs the terminal to itself: send the results to --output or a pipe");
    }
    let mut progress = Progress::attach(inputs, &args.input.files, is_bar_wanted);
    if args.watch {
        progress.watch(format!("weirline run --window {}", args.window));
    }
    progress
}

/// What `--summary` writes.
#[derive(Serialize)]
struct SummaryJson<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    gaps: u64,
}

/// `spawn` starts the query on its inputs.
pub fn execute(
    args: &RunArgs,
    is_live: bool,
    progress: Progress,
    mut gaps: Gaps,
    spawn: impl FnOnce(&Query, Outputs) -> Result<Run, Error>,
) -> Result<()> {
    // Opened first, so that a path that cannot be written does not cost a whole run.
    let mut summary_file = args.summary.as_ref().map(|path| FileSink::new(output(path), JsonLines));
    if let Some(file) = &mut summary_file {
        Sink::<&Summary>::open(file, None).map_err(sink_error)?;
    }

    let (query, is_interrupted) = (args.query(), watch::catch_signals()?);
    let run = spawn(&query, outputs(args, is_live)).map_err(|error| query_error(error, REJECTS))?;
    if is_live && args.max_delay.is_none() {
        notice("without --max-delay, no window fires until the input ends");
    }
    watch::supervise(&run, args, is_live, &is_interrupted, progress, &mut gaps);
    let is_quiet = run.is_pipe_closed();
    let (summary, failure) = match run.join() {
        Err(Error::AllRejected { message, summary }) => (*summary, Some(anyhow!(message))),
        outcome => (outcome.map_err(|error| query_error(error, REJECTS))?, None),
    };

    summary::lines(&summary, &query).iter().filter(|_| !is_quiet).for_each(notice);
    gaps.check_unfollowed();
    let gaps = gaps.count();
    if let Some(file) = &mut summary_file {
        file.write(&mut vec![SummaryJson { summary: &summary, gaps }]).map_err(sink_error)?;
        Sink::<&Summary>::close(file).map_err(sink_error)?;
    }
    ensure!(
        gaps == 0,
        "rows were lost in {}, and the results lack them",
        summary::counted(gaps, "gap")
    );
    failure.map_or(Ok(()), Err)
}

fn outputs(args: &RunArgs, is_live: bool) -> Outputs {
    let to = |path: &Option<PathBuf>| {
        path.as_ref().map(output).map(|output| if is_live { output.live() } else { output })
    };
    let mut outputs = Outputs::new(match to(&args.output) {
        Some(output) => Results::File(output, args.style()),
        None => Results::Stdout(args.style()),
    });
    (outputs.late, outputs.rejects) = (to(&args.late), to(&args.rejects));
    outputs.checkpoints =
        args.checkpoint.as_ref().map(|dir| Checkpoints::in_dir(dir).every(args.checkpoint_every));
    let others = [&args.output, &args.late, &args.rejects, &args.summary, &args.checkpoint];
    outputs.outlives_pipe = others.iter().copied().flatten().any(|path| path.as_os_str() != "-");
    outputs
}

fn output(path: &PathBuf) -> Output {
    if path.as_os_str() == "-" { Output::stdout() } else { Output::file(path) }
}
