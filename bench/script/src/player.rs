//! One worker, stepped by hand.

use serde::{Serialize, de::DeserializeOwned};
use weirline::{Bookmark, ConfigError, END_OF_TIME, Late, limits::MAX_PARTITIONS};
use weirline_operators::{BoxOperator, Emit, InputState, Item, Output, Place, Saved, Task};

use crate::{Action, Error, Record, Step};

/// What an operator gave.
#[derive(Debug)]
pub struct Effects<T, O> {
    /// Its results, in order.
    pub results: Vec<O>,
    /// The records that it found late.
    pub late: Vec<T>,
}

impl<T, O> Default for Effects<T, O> {
    fn default() -> Self {
        Self { results: Vec::new(), late: Vec::new() }
    }
}

impl<T, O> Emit<O> for Effects<T, O> {
    fn emit(&mut self, _: i64, result: O) {
        self.results.push(result);
    }
}

impl<T, O> Output<T, O> for Effects<T, O> {
    fn late(&mut self, late: Late<T>) {
        self.late.push(late.record);
    }
}

type NewOperator<T, S, O> = dyn Fn() -> Result<BoxOperator<String, T, S, O>, ConfigError>;

/// Plays steps to an operator that turns records `T` into results `O`, keeping states `S`.
pub struct Player<T, S, O> {
    /// The worker.
    pub task: Task<String, T, S, O>,
    operator: Box<NewOperator<T, S, O>>,
    convert: fn(usize, Record) -> T,
}

impl<T, S, O> Player<T, S, O> {
    /// `convert` makes the operator's record of an input's.
    pub fn new(
        inputs: usize,
        convert: fn(usize, Record) -> T,
        operator: impl Fn() -> Result<BoxOperator<String, T, S, O>, ConfigError> + 'static,
    ) -> Result<Self, Error> {
        ConfigError::check_count("the number of inputs", inputs as u64, MAX_PARTITIONS)?;
        Ok(Self { task: Task::new(operator()?, inputs), operator: Box::new(operator), convert })
    }

    /// Takes one step.
    pub fn play(&mut self, &Step { input, ref action }: &Step) -> Result<Effects<T, O>, Error> {
        let frontier = match self.task.aligner().inputs().get(input) {
            None => return Err(Error::NoSuchInput(input)),
            Some((_, InputState::Ended)) => return Err(Error::Ended(input)),
            Some(&(frontier, _)) => frontier,
        };
        let (frontier, state) = match *action {
            Action::Watermark(rise) => (Place::at(rise.min(END_OF_TIME - 1)), InputState::Active),
            Action::Idle(true) => (frontier, InputState::Idle),
            Action::End(true) => (frontier, InputState::Ended),
            _ => (frontier, InputState::Active),
        };
        let mut effects = Effects::default();
        self.task.progress(input, frontier, state, &mut effects);
        if let Action::Record(record @ Record(key, time, _)) = action {
            let record = (self.convert)(input, record.clone());
            self.task
                .records(&mut vec![Item { key: key.clone(), time: *time, record }], &mut effects);
        }
        Ok(effects)
    }

    /// Saves and encodes the task's state as a checkpoint does, and goes on in a fresh task that
    /// is restored from those bytes.
    pub fn restart(&mut self) -> Result<(), Error>
    where
        T: Clone + Serialize + DeserializeOwned,
        S: Serialize + DeserializeOwned,
    {
        let decoded = Bookmark::of(&self.task.save(T::clone)).and_then(|bytes| bytes.read());
        let entries: Vec<(String, Saved<S, T>)> = decoded.map_err(Error::Snapshot)?;
        let inputs = self.task.aligner().inputs();
        let mut task = Task::new((self.operator)()?, inputs.len());
        let mut effects = Effects::default();
        let fits = task.restore(self.task.watermark(), entries, &mut effects);
        // A checkpoint leaves it to the inputs to say again where they stand.
        for (input, &(frontier, state)) in inputs.iter().enumerate() {
            task.progress(input, frontier, state, &mut effects);
        }
        if !(fits && effects.results.is_empty() && effects.late.is_empty()) {
            return Err(Error::Snapshot("the operator refused its own state, or fired".into()));
        }
        self.task = task;
        Ok(())
    }
}
