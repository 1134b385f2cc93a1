//! `weirline run`: a windowed query over event files.
//!
//! [`decode`] makes a [`Row`] of each line, [`query`] windows them with [`totals`], and
//! [`results`] and [`sinks`] write what comes out.

mod decimal;
mod decode;
mod habit;
pub mod inputs;
pub mod jumps;
#[cfg(feature = "kafka")]
mod kafka;
pub mod key;
pub mod messages;
mod options;
pub mod progress;
pub mod query;
mod results;
pub mod row;
pub mod sample;
pub mod schema;
mod sinks;
mod sum;
pub mod summary;
pub mod time;
pub mod totals;
mod watch;

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    sync::Arc,
};

use anyhow::Result;
use weirline::{
    Checkpoints, Job, Running, Sink, Source,
    files::{FileSink, FileSource, Input, Interleaved, JsonLines, Output},
    limits::MAX_PARTITIONS,
};

pub use self::options::Args;
use self::{
    messages::{bad_usage, job_error, notice, sink_error},
    options::{Follow, has_extension},
    progress::Progress,
    query::{JobKind, Query},
    row::{Row, Value},
    schema::{Column, Kind, Schema, Wanted},
    sinks::{LateTally, RejectTally, ResultTally, SetAside, Tallied},
    summary::{Summary, Tallies},
};

type Partition = Box<dyn Source<Record = Row>>;

pub fn main(args: &Args) -> Result<()> {
    match args.input.files.iter().find_map(|path| path.to_str()?.strip_prefix("kafka://")) {
        #[cfg(feature = "kafka")]
        Some(address) => return kafka::main(args, address),
        #[cfg(not(feature = "kafka"))]
        Some(_) => bad_usage("this build cannot read Kafka; build it with --features kafka"),
        None if args.kafka_config.is_some() => bad_usage("--kafka-config needs a kafka:// input"),
        None => {}
    }
    let mut inputs = args.input.inputs()?;
    args.check_outputs()?;
    if args.checkpoint.is_some() && !inputs.iter().all(Input::is_file) {
        bad_usage("--checkpoint needs files: a pipe cannot be read again after a restart");
    }
    if inputs.len() * args.partitions.unwrap_or(1) > MAX_PARTITIONS as usize {
        bad_usage(format!("files times --partitions must be at most {MAX_PARTITIONS}"));
    }
    follow(args, &mut inputs);
    let run = Run::new(args, &inputs);
    let progress = progress(args, &mut inputs);
    let mut files = run.schema.sources(inputs);
    if args.max_delay.is_none() {
        FileSource::take_turns(&mut files);
    }
    run.execute(files.into_iter().flat_map(|file| run.partitions(file)).collect(), progress)
}

fn progress(args: &Args, inputs: &mut [Input]) -> Progress {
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

/// Marks the inputs that `--follow` means. Archives do not grow.
fn follow(args: &Args, inputs: &mut [Input]) {
    let Some(which) = args.follow else { return };
    let files = inputs.iter_mut().zip(&args.input.files);
    let growing =
        files.filter(|(input, path)| input.is_file() && !has_extension(path, &["gz", "zst"]));
    let mut followed: Vec<_> = growing.collect();
    if which == Follow::Newest && followed.len() > 1 {
        followed
            .sort_by_cached_key(|(_, path)| path.metadata().and_then(|file| file.modified()).ok());
        followed.drain(..followed.len() - 1);
        notice(format!(
            "following {}, the newest; the others end (--follow=all follows each)",
            followed[0].0.name()
        ));
    }
    followed.into_iter().for_each(|(input, _)| *input = input.clone().follow());
}

/// A query and its outputs, ready for rows from any source.
struct Run<'a> {
    args: &'a Args,
    query: Query,
    schema: Arc<Schema>,
    tallies: Tallies,
    is_live: bool,
}

impl<'a> Run<'a> {
    fn new(args: &'a Args, inputs: &[Input]) -> Self {
        let query = args.query();
        let label = args.partition_by.clone().map(|field| Column { field, kind: Kind::Label });
        let wanted = Wanted {
            time: args.input.time.clone(),
            keys: args.input.keys.clone(),
            columns: query.totals.columns.iter().cloned().chain(label).collect(),
            keeps_text: args.late.is_some() && args.max_delay.is_some(),
            keeps_bad_rows: args.rejects.is_some(),
        };
        let schema = Schema::new(wanted, args.input.stated(), inputs);
        let tallies = Tallies::default();
        tallies.results.lock().settings = args.settings();
        Self { args, query, schema, tallies, is_live: inputs.iter().any(Input::is_live) }
    }

    /// The source itself, or one partition for each value of `--partition-by`.
    fn partitions(&self, source: impl Source<Record = Row>) -> Vec<Partition> {
        let Some(count) = self.args.partitions else { return vec![Box::new(source)] };
        let column = self.query.totals.columns.len();
        let label = move |row: &Row| match row.get(column) {
            Some(Value::Text(label)) => Some((**label).clone()),
            _ => None,
        };
        Interleaved::split(source, count, label)
            .into_iter()
            .map(|each| Box::new(each) as _)
            .collect()
    }

    fn execute(&self, partitions: Vec<Partition>, progress: Progress) -> Result<()> {
        let args = self.args;
        if self.is_live && args.max_delay.is_none() {
            notice("without --max-delay, no window fires until the input ends");
        }
        // Opened first, so that a path that cannot be written does not cost a whole run.
        let mut summary_file =
            args.summary.as_ref().map(|path| FileSink::new(output(path), JsonLines));
        summary_file
            .iter_mut()
            .try_for_each(|file| Sink::<&Summary>::open(file, None))
            .map_err(sink_error)?;

        let is_interrupted = watch::catch_signals()?;
        let job = args.workers.into_iter().fold(Job::new(), Job::workers);
        let running = match &args.checkpoint {
            Some(dir) => self.start(
                job.checkpoints(Checkpoints::in_dir(dir).every(args.checkpoint_every)),
                partitions,
            ),
            None => self.start(job, partitions),
        };
        let report = running
            .and_then(|running| self.watch(running, &is_interrupted, progress))
            .map_err(job_error)?;

        let summary = Summary::new(&report, &self.tallies, &self.query, &self.schema);
        summary.lines(&report, &self.tallies, &self.query, &self.schema).iter().for_each(notice);
        let write = |file: &mut FileSink<_>| {
            file.write(&mut vec![&summary]).and_then(|()| Sink::<&Summary>::close(file))
        };
        summary_file.iter_mut().try_for_each(write).map_err(sink_error)
    }

    fn start<M: JobKind>(
        &self,
        job: Job<M>,
        partitions: Vec<Partition>,
    ) -> Result<Running, weirline::Error> {
        let Self { args, query, schema, tallies, .. } = self;
        let to = |path: &Option<PathBuf>| {
            path.as_ref().map(output).map(|it| if self.is_live { it.live() } else { it })
        };
        let set_aside = || SetAside { schema: schema.clone(), zone: args.input.zone.clone() };

        let mut rows = job.read(partitions, query.watermarks(&tallies.jumps));
        // With checkpoints the step is always there, so that a run which a bad row has stopped can
        // go on with --rejects.
        if args.rejects.is_some() || args.checkpoint.is_some() {
            let bad;
            (rows, bad) = rows.reject(|row| if row.is_bad() { Err(row) } else { Ok(row) });
            bad.in_read_order().sink(Tallied::new(
                RejectTally,
                &tallies.rejected,
                to(&args.rejects),
                set_aside(),
            ));
        }
        let (results, late) = query.apply(rows);
        let tally = LateTally {
            window: query.window.clone(),
            allowed_lateness: query.allowed_lateness.as_millis() as i64,
        };
        late.in_read_order().sink(Tallied::new(tally, &tallies.late, to(&args.late), set_aside()));
        let tally = ResultTally { settings: args.settings(), schema: schema.clone() };
        let output = to(&args.output).unwrap_or_else(Output::stdout);
        results.ordered().sink(Tallied::new(tally, &tallies.results, Some(output), args.results()));
        job.spawn()
    }
}

fn output(path: &PathBuf) -> Output {
    if path.as_os_str() == "-" { Output::stdout() } else { Output::file(path) }
}
