//! Starts a query, and follows it to its end.

use std::{
    io,
    ops::Deref,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use parking_lot::Mutex;
use weirline::{
    BoxError, Handle, Running, Source,
    files::{FileSource, Input},
};

use super::{
    outputs::{Outputs, ResultRow, Results},
    plan::Plan,
};
use crate::{
    error::Error,
    query::Query,
    read::{Decoder, Row},
    summary::Summary,
};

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
        Ok(Run { running: plan.spawn(files, outputs)?, plan })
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
        Ok(Run { running: plan.spawn(sources, outputs)?, plan })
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
        let summary = Summary::new(&self.running.join()?, tallies, query, schema);
        if summary.rejected > 0 && summary.rejected == summary.rows {
            return Err(Error::AllRejected {
                message: schema.no_row_read(),
                summary: summary.into(),
            });
        }
        Ok(summary)
    }

    /// Whether the run has [outlived](Outputs::outlives_pipe) the reader of an output.
    pub fn is_pipe_closed(&self) -> bool {
        self.plan.tallies.is_pipe_closed.load(Relaxed)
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
