//! New times and watermarks in mid-stream.

use weirline_operators::ConfigError;

use super::{Stream, Watermarks};
use crate::{
    graph::{Edge, NodeKind},
    runtime::{Strategy, connect_assigner},
};

impl<T: Send + 'static, M> Stream<T, M> {
    /// Gives the records new times, and the stream new watermarks in place of the old.
    ///
    /// Straight after a source and its steps, each partition gets a generator of its own, and the job
    /// goes on as if the partitions had held these records. They stay idle, end and are drained with
    /// the source's, which can be read with [`Watermarks::at_end`].
    ///
    /// After a union or a keyed stage the partitions are mixed. There, call
    /// [`in_read_order`](Self::in_read_order) first. One generator then sees the whole stream, and
    /// cannot go by the clock or have an idle timeout or a largest drift.
    ///
    /// ```
    /// # use weirline::*;
    /// # let job = Job::new();
    /// // Each message holds a batch of events, which here are just their times.
    /// let partitions = [vec![vec![1, 4], vec![12, 25]], vec![vec![3, 11]]].map(source::collection);
    /// let counts = job
    ///     .read(partitions, Watermarks::at_end(|_| 0))
    ///     .flat_map(|events: Vec<i64>| events)
    ///     .assign_watermarks(Watermarks::ascending(|&t: &i64| t))
    ///     .key_by(|_| ())
    ///     .window(Tumbling::of(millis(10)))
    ///     .aggregate(Count)
    ///     .map(|count| (count.window.start, count.value))
    ///     .collect();
    /// job.run()?;
    /// assert_eq!(counts.take(), [(0, 3), (10, 2), (20, 1)]);
    /// # Ok::<(), BoxError>(())
    /// ```
    pub fn assign_watermarks(self, watermarks: Watermarks<T>) -> Self {
        let graph = &mut self.description.lock().graph;
        let source = graph.source_before(self.node);
        let strategy = match source {
            Some(_) => watermarks.check(),
            None => watermarks.check().and_then(|it| check_mixed(it, self.is_gathered)),
        };
        let watermarks = strategy.as_ref().map(Strategy::kind).unwrap_or_default();
        let kind = NodeKind::Assigner { source, watermarks };
        let node = graph.add("watermarks", kind, vec![Edge::local(self.node)]);
        let output = self.output(node);
        match strategy {
            Ok(strategy) => connect_assigner(node, strategy, &self.edge, output.edge.clone()),
            Err(error) => graph.refuse(error),
        }
        output
    }
}

/// Checks a strategy for a stream whose partitions have been mixed.
fn check_mixed(strategy: Strategy, is_gathered: bool) -> Result<Strategy, ConfigError> {
    let problem = match strategy.timing.needs_source_thread() {
        _ if !is_gathered => "new watermarks after a union or a keyed stage need the records in \
            one order: call `in_read_order` first, or assign them earlier"
            .into(),
        Some(setting) => format!(
            "{setting} needs a source's partitions, which a gathered stream no longer has: \
            assign these watermarks earlier"
        ),
        None => return Ok(strategy),
    };
    Err(ConfigError::Invalid(problem))
}
