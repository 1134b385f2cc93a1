//! Builds the job of a query: rows, then windows, then results in order.

use std::{io, ops::Deref, sync::Arc};

use parking_lot::Mutex;
use weirline::{
    BoxError, Handle, Job, Late, Running, Sink, Source, Stream, Watermarks,
    checkpoint::Keeps,
    files::{FileSink, FileSource, Input, Interleaved, Output},
    limits::MAX_PARTITIONS,
};

use super::{
    jumps::Jumps,
    outputs::{Callback, Outputs, ResultRow, Results},
    sinks::{LateTally, RejectTally, ResultTally, SetAside, Tallied, settings},
    summary::{Summary, Tallies, WINDOWS},
    upgrade::{self, RESULT_ORDER, VERSION},
    writer::Writer,
};
use crate::{
    MaxJump,
    aggregate::totals::{Growing, State, Totals},
    error::Error,
    query::Query,
    read::{
        Decoder,
        row::{Cell, Row},
        schema::{Column, Kind, Schema, Wanted},
    },
    value::{Outcome, key::Key},
};

type Partition = Box<dyn Source<Record = Row>>;

/// A job with checkpoints or without.
trait JobKind:
    Keeps<Key, State, Row> + Keeps<(), (), Outcome> + Keeps<(), (), Late<Row>> + Keeps<(), (), Row>
{
}

impl JobKind for weirline::Volatile {}
impl JobKind for weirline::Durable {}

impl Query {
    /// Runs to the end of `inputs`, and gives every result.
    pub fn collect(&self, inputs: Vec<Input>) -> Result<(Vec<ResultRow>, Summary), Error> {
        let results = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&results);
        let each = Results::Each(Box::new(move |result| shared.lock().push(result)));
        let summary = self.spawn(inputs, Outputs::new(each))?.join()?;
        Ok((std::mem::take(&mut results.lock()), summary))
    }

    /// Starts on `inputs`, each of which is a partition with its own watermark.
    pub fn spawn(&self, inputs: Vec<Input>, outputs: Outputs) -> Result<Run, Error> {
        if outputs.checkpoints.is_some() && !inputs.iter().all(Input::is_file) {
            let problem = "--checkpoint needs files: a pipe cannot be read again after a restart";
            return Err(Error::Invalid(problem.into()));
        }
        let plan = Plan::new(self, &inputs, &outputs)?;
        let mut files = Decoder::sources(&plan.schema);
        if self.max_delay.is_none() {
            FileSource::take_turns(&mut files);
        }
        plan.spawn(files, outputs)
    }

    /// Starts on partitions that are not files, such as those of a Kafka topic. `source` makes each
    /// of `names` in turn, with a decoder that it must give the partition's rows in order.
    pub fn spawn_on<S: Source<Record = Row>>(
        &self,
        names: &[String],
        source: impl FnMut(Decoder) -> Result<S, BoxError>,
        outputs: Outputs,
    ) -> Result<Run, Error> {
        // These are never read. They name the partitions, and say that none can be read twice.
        let inputs = Vec::from_iter(names.iter().map(|name| Input::reader(name, io::empty())));
        let plan = Plan::new(self, &inputs, &outputs)?;
        let decoders = (0..names.len()).map(|index| Decoder::new(&plan.schema, index));
        let sources = decoders.map(source).collect::<Result<_, _>>().map_err(Error::Source)?;
        plan.spawn(sources, outputs)
    }
}

/// A query that is running, with the methods of its job's [`Handle`]. Dropping it cancels the job.
#[must_use = "dropping a run cancels it"]
pub struct Run {
    running: Running,
    plan: Plan,
}

impl Deref for Run {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.running
    }
}

impl Run {
    /// Waits until the run is over.
    pub fn join(self) -> Result<Summary, Error> {
        let Plan { query, schema, tallies, .. } = &self.plan;
        Ok(Summary::new(&self.running.join()?, tallies, query, schema))
    }

    /// How many rows have been late so far.
    pub fn late_rows(&self) -> u64 {
        self.plan.tallies.late.lock().rows
    }

    /// Says which field rows have lacked and none has had so far, if there is one.
    pub fn unseen_field(&self) -> Option<String> {
        self.plan.schema.unseen_field()
    }

    /// The name of the input that one of the job's partitions is, or is a part of.
    pub fn input_name(&self, partition: usize) -> &str {
        self.plan.schema.input_name(partition / self.plan.query.partitions())
    }
}

/// A query that is ready for rows from any source.
struct Plan {
    query: Query,
    totals: Totals,
    schema: Arc<Schema>,
    tallies: Tallies,
}

impl Plan {
    fn new(query: &Query, inputs: &[Input], outputs: &Outputs) -> Result<Self, Error> {
        if inputs.len().saturating_mul(query.partitions()) > MAX_PARTITIONS as usize {
            let problem = format!("files times --partitions must be at most {MAX_PARTITIONS}");
            return Err(Error::Invalid(problem));
        }
        let totals = Totals::new(&query.measures);
        let label = query.partition_by.iter().map(|by| Column::new(&by.field, Kind::Label));
        let wanted = Wanted {
            columns: totals.columns.iter().cloned().chain(label).collect(),
            keeps_text: outputs.late.is_some() && query.max_delay.is_some(),
            keeps_bad_rows: outputs.rejects.is_some(),
        };
        let schema = Schema::new(query.reading.clone(), wanted, inputs);
        Ok(Self { query: query.clone(), totals, schema, tallies: Tallies::default() })
    }

    fn spawn<S: Source<Record = Row>>(
        self,
        sources: Vec<S>,
        mut outputs: Outputs,
    ) -> Result<Run, Error> {
        let partitions = sources.into_iter().flat_map(|source| self.partitions(source)).collect();
        let job = self.query.workers.into_iter().fold(Job::new(), Job::workers);
        let running = match outputs.checkpoints.take().map(upgrade::with_migrations) {
            Some(checkpoints) => self.start(job.checkpoints(checkpoints), partitions, outputs),
            None => self.start(job, partitions, outputs),
        };
        Ok(Run { running: running?, plan: self })
    }

    /// The source itself, or one partition for each value of the field that it is split by.
    fn partitions(&self, source: impl Source<Record = Row>) -> Vec<Partition> {
        let Some(by) = &self.query.partition_by else { return vec![Box::new(source)] };
        let column = self.totals.columns.len();
        let label = move |row: &Row| match row.get(column) {
            Some(Cell::Text(label)) => Some((**label).clone()),
            _ => None,
        };
        let parts = Interleaved::split(source, by.count, label);
        parts.into_iter().map(|each| Box::new(each) as _).collect()
    }

    fn start<M: JobKind>(
        &self,
        job: Job<M>,
        partitions: Vec<Partition>,
        outputs: Outputs,
    ) -> Result<Running, weirline::Error> {
        let Self { query, schema, tallies, .. } = self;
        let set_aside = |output| FileSink::new(output, SetAside(schema.clone()));

        let mut rows = job.read(partitions, watermarks(query, &tallies.jumps));
        // With checkpoints the step is always there, so that a run which a bad row has stopped can
        // go on with a file for rejects.
        if outputs.rejects.is_some() || <M as Keeps<(), (), Row>>::codec().is_some() {
            let bad;
            (rows, bad) = rows.reject(|row| if row.is_bad() { Err(row) } else { Ok(row) });
            let file = outputs.rejects.map(|output| Box::new(set_aside(output)) as _);
            bad.in_read_order().sink(Tallied::new(RejectTally, &tallies.rejected, file));
        }
        let (results, late) = aggregate(query, &self.totals, rows);

        let allowed_lateness = query.allowed_lateness.as_millis() as i64;
        let tally = LateTally { window: query.windowing(), allowed_lateness };
        let file = outputs.late.map(|output| Box::new(set_aside(output)) as _);
        late.in_read_order().sink(Tallied::new(tally, &tallies.late, file));

        let settings = settings(query, &outputs.results);
        tallies.results.lock().settings.clone_from(&settings);
        let tally = ResultTally { settings, schema: schema.clone() };
        let sink = Tallied::new(tally, &tallies.results, Some(self.sink(outputs.results)));
        results.ordered().named(RESULT_ORDER).version(VERSION).sink(sink);
        job.spawn()
    }

    fn sink(&self, results: Results) -> Box<dyn Sink<Outcome>> {
        let text = |output, style| Box::new(FileSink::new(output, Writer::new(&self.query, style)));
        match results {
            Results::Stdout(style) => text(Output::stdout(), style),
            Results::File(output, style) => text(output, style),
            Results::Each(take) => Box::new(Callback { keys: self.query.reading.keys.len(), take }),
        }
    }
}

fn watermarks(query: &Query, jumps: &Jumps) -> Watermarks<Row> {
    let time = |row: &Row| row.time;
    let watermarks = match query.max_delay {
        Some(delay) => Watermarks::custom(time, jumps.generator(delay)),
        None => Watermarks::at_end(time),
    };
    let watermarks = query.mode.apply(match query.reading.max_jump {
        MaxJump::Default => watermarks,
        MaxJump::Set(jump) => watermarks.max_jump(jump),
    });
    query.idle_timeout.into_iter().fold(watermarks, Watermarks::idle_after)
}

/// The results, in no order, and the late rows.
fn aggregate<M: JobKind>(
    query: &Query,
    totals: &Totals,
    rows: Stream<Row, M>,
) -> (Stream<Outcome, M>, Stream<Late<Row>, M>) {
    let keyed = rows.key_by_ref(|row| &row.key);
    let mut windows = keyed.window(query.windowing()).allowed_lateness(query.allowed_lateness);
    let late = windows.late();
    let results = match totals.clone() {
        totals if totals.grows() => windows.aggregate(Growing(totals)),
        totals => windows.aggregate(totals),
    };
    (results.named(WINDOWS), late)
}

/// Reads the inputs of `schema` again, to count the rows that `query` finds late.
pub fn count_late_rows(query: &Query, schema: &Arc<Schema>) -> Result<u64, Error> {
    let job = Job::new();
    let rows = job.read(Decoder::sources(schema), watermarks(query, &Jumps::default()));
    drop(aggregate(query, &Totals::new(&[]), rows.filter(|row| !row.is_bad())));
    Ok(job.run()?.late())
}
