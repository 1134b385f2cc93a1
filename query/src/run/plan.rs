//! Builds the job of a query: rows, then windows, then results in order.

use std::sync::Arc;

use serde::{Serialize, de::DeserializeOwned};
use weirline::{
    Aggregate, Job, Late, Running, Sink, Source, Stream, Watermarks,
    checkpoint::Keeps,
    files::{FileSink, Input, Interleaved, Output},
    limits::MAX_PARTITIONS,
};

use super::{
    closed_pipe::UntilClosed,
    fill::{Fill, FillState},
    jumps::Jumps,
    outputs::{Callback, Outputs, Results},
    sinks::{LateTally, RejectTally, ResultTally, SetAside, Tallied, settings},
    tallies::{FILTER, Tallies, WINDOWS},
    upgrade::{self, RESULT_ORDER, SOURCE, VERSION},
    writer::{Format, Writer},
};
use crate::{
    aggregate::totals::{Growing, State, Totals},
    error::Error,
    query::Query,
    read::{
        Decoder, MaxJump,
        row::{Cell, Row},
        schema::{Column, Kind, Schema, Wanted},
        source::{InOrder, RowSource},
    },
    value::{WindowResult, key::Key},
    window::{WindowSpec, Windowing},
};

type BoxedPartition = Box<dyn Source<Record = Row>>;

/// A job with checkpoints or without.
trait JobKind:
    Keeps<Key, State, Row> + Keeps<(), (), WindowResult> + Keeps<(), (), Late<Row>> + Keeps<(), (), Row>
{
}

impl JobKind for weirline::Volatile {}
impl JobKind for weirline::Durable {}

/// A query that is ready for rows from any source.
pub struct Plan {
    pub query: Query,
    windowing: Windowing,
    totals: Totals,
    pub schema: Arc<Schema>,
    pub tallies: Tallies,
}

impl Plan {
    pub fn new(query: &Query, inputs: &[Input], outputs: &Outputs) -> Result<Self, Error> {
        if inputs.len().saturating_mul(query.partitions()) > MAX_PARTITIONS as usize {
            let problem = format!("files times --partitions must be at most {MAX_PARTITIONS}");
            return Err(Error::Invalid(problem));
        }
        let query = match &outputs.checkpoints {
            Some(checkpoints) => upgrade::as_begun(query, checkpoints)?,
            None => query.clone(),
        };
        let windowing = query.windowing()?;
        if query.fill && matches!(query.window, WindowSpec::Session(_)) {
            return Err(Error::Invalid("sessions have no empty windows for --fill to give".into()));
        }
        let totals = Totals::new(&query.measures, &query.reading);
        let label = query.partition_by.iter().map(|by| Column::new(&by.field, Kind::Label));
        let wanted = Wanted {
            columns: totals.columns.iter().cloned().chain(label).collect(),
            keeps_text: outputs.late.is_some() && query.max_delay.is_some(),
            keeps_bad_rows: outputs.rejects.is_some(),
        };
        let schema = Schema::new(query.reading.clone(), wanted, &upgrade::inputs(&query, inputs))?;
        Ok(Self { query, windowing, totals, schema, tallies: Tallies::default() })
    }

    pub fn spawn<S: Source<Record = Row>>(
        &self,
        sources: Vec<S>,
        mut outputs: Outputs,
    ) -> Result<Running, Error> {
        let partitions = in_order(&self.schema, sources)
            .into_iter()
            .flat_map(|it| self.partitions(it))
            .collect();
        let job = self.query.workers.into_iter().fold(Job::new(), Job::workers);
        let running = match outputs.checkpoints.take().map(upgrade::with_migrations) {
            Some(checkpoints) => self.start(job.checkpoints(checkpoints), partitions, outputs),
            None => self.start(job, partitions, outputs),
        };
        Ok(running?)
    }

    /// The source itself, or one partition for each value of the field that it is split by.
    fn partitions(&self, source: impl Source<Record = Row>) -> Vec<BoxedPartition> {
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
        partitions: Vec<BoxedPartition>,
        mut outputs: Outputs,
    ) -> Result<Running, weirline::Error> {
        let Self { query, schema, tallies, .. } = self;
        let set_aside = |output| FileSink::new(output, SetAside(schema.clone()));
        let has_checkpoints = <M as Keeps<(), (), Row>>::codec().is_some();
        let pipes = Pipes { tallies, outlives_pipe: outputs.outlives_pipe, has_checkpoints };
        // With no watermark, even a live input gives all its results at its end.
        let is_live =
            query.max_delay.is_some() && partitions.iter().any(|partition| partition.is_live());

        let rows = job.read(partitions, watermarks(query, &tallies.jumps));
        let mut rows = rows.named(SOURCE).version(upgrade::source_version(query));
        if !query.reading.filters.is_empty() {
            rows = rows.filter(|row| !row.is_filtered()).named(FILTER);
        }
        // With checkpoints the step is always there, so that a run which a bad row has stopped can
        // go on with a file for rejects.
        if outputs.rejects.is_some() || has_checkpoints {
            let bad;
            (rows, bad) = rows.reject(|row| if row.is_bad() { Err(row) } else { Ok(row) });
            let file = outputs.rejects.map(|output| pipes.sink(set_aside(output)));
            bad.in_read_order().sink(Tallied::new(RejectTally, &tallies.rejected, file));
        }
        let (results, late) = aggregate(query, &self.windowing, &self.totals, rows);

        let allowed_lateness = query.allowed_lateness.as_millis() as i64;
        let tally = LateTally { window: self.windowing.clone(), allowed_lateness };
        let file = outputs.late.map(|output| pipes.sink(set_aside(output)));
        late.in_read_order().sink(Tallied::new(tally, &tallies.late, file));

        if let Results::Stdout(style) | Results::File(_, style) = &mut outputs.results
            && style.format == Format::Tsv
            && query.reading.is_of_first_release
        {
            style.format = Format::Csv;
        }
        let settings = settings(query, &outputs.results);
        tallies.results.lock().settings.clone_from(&settings);
        let tally = ResultTally { settings, schema: schema.clone() };
        let sink = self.filled(self.sink(outputs.results, &pipes), is_live, has_checkpoints);
        let sink = Tallied::new(tally, &tallies.results, Some(sink));
        results.ordered().named(RESULT_ORDER).version(VERSION).sink(sink);
        job.spawn()
    }

    fn filled(
        &self,
        next: Box<dyn Sink<WindowResult>>,
        is_live: bool,
        has_checkpoints: bool,
    ) -> Box<dyn Sink<WindowResult>> {
        let Some(grid) = self.windowing.grid.as_ref().filter(|_| self.query.fill) else {
            return next;
        };
        let (empty, added) = (self.totals.finish(self.totals.empty()), self.tallies.filled.clone());
        Box::new(Fill {
            next,
            grid: grid.clone(),
            empty,
            is_live,
            has_checkpoints,
            added,
            state: FillState::default(),
        })
    }

    fn sink(&self, results: Results, pipes: &Pipes<'_>) -> Box<dyn Sink<WindowResult>> {
        let text =
            |output, style| pipes.sink(FileSink::new(output, Writer::new(&self.query, style)));
        match results {
            Results::Stdout(style) => text(Output::stdout(), style),
            Results::File(output, style) => text(output, style),
            Results::Each(take) => Box::new(Callback { keys: self.query.reading.keys.len(), take }),
        }
    }
}

/// How the outputs of a job meet a closed pipe.
struct Pipes<'a> {
    tallies: &'a Tallies,
    outlives_pipe: bool,
    has_checkpoints: bool,
}

impl Pipes<'_> {
    fn sink<T>(&self, sink: impl Sink<T>) -> Box<dyn Sink<T>>
    where
        T: Clone + Serialize + DeserializeOwned + Send + 'static,
    {
        if !self.outlives_pipe {
            return Box::new(sink);
        }
        Box::new(UntilClosed::new(sink, &self.tallies.is_pipe_closed, self.has_checkpoints))
    }
}

/// `sources` are those of the schema's inputs.
fn in_order<S>(schema: &Arc<Schema>, sources: Vec<S>) -> Vec<RowSource<S>> {
    let over = |(file, source)| InOrder::new(schema, file).over(source);
    sources.into_iter().enumerate().map(over).collect()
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
    windowing: &Windowing,
    totals: &Totals,
    rows: Stream<Row, M>,
) -> (Stream<WindowResult, M>, Stream<Late<Row>, M>) {
    let keyed = rows.key_by_ref(|row| &row.key);
    let mut windows =
        keyed.window(windowing.windows.clone()).allowed_lateness(query.allowed_lateness);
    let late = windows.late();
    let results = match totals.clone() {
        totals if totals.grows() => windows.aggregate(Growing(totals)),
        totals => windows.aggregate(totals),
    };
    (results.named(WINDOWS).version(VERSION), late)
}

/// Reads the inputs of `schema` again, to count the rows that `query` finds late.
pub fn count_late_rows(query: &Query, schema: &Arc<Schema>) -> Result<u64, Error> {
    let job = Job::new();
    let sources = in_order(schema, Decoder::sources(schema));
    let rows = job.read(sources, watermarks(query, &Jumps::default()));
    let rows = rows.filter(|row| !row.is_bad() && !row.is_filtered());
    drop(aggregate(query, &query.windowing()?, &Totals::new(&[], &query.reading), rows));
    Ok(job.run()?.late())
}
