//! Small jobs whose watermarks the test sends by hand.

use weirline::{
    Count, Handle, Input, Job, ManualClock, Status, Stream, Tumbling, Watermarks, millis,
    sink::Collected, source, status::PartitionState,
};
use weirline_tests::eventually;

/// A record at a time, or a watermark.
#[derive(Clone, Copy, Debug)]
pub enum Note {
    At(i64),
    Mark(i64),
}

impl Note {
    pub fn time(&self) -> i64 {
        let (Self::At(time) | Self::Mark(time)) = *self;
        time
    }

    pub fn is_record(&self) -> bool {
        matches!(self, Self::At(_))
    }
}

/// The watermarks are the marks, and nothing else.
pub fn marks() -> Watermarks<Note> {
    Watermarks::marked(Note::time, |note| (!note.is_record()).then(|| note.time()))
}

/// A job on a clock that stands at zero.
pub fn frozen() -> (Job, ManualClock) {
    let clock = ManualClock::at(0);
    (Job::new().workers(2).clock(clock.clone()), clock)
}

/// One stream of `N` partitions to push into.
pub fn inputs<T: Send + 'static, const N: usize>(
    job: &Job,
    watermarks: Watermarks<T>,
) -> ([Input<T>; N], Stream<T>) {
    let pairs: [_; N] = std::array::from_fn(|_| source::input());
    let inputs = pairs.each_ref().map(|pair| pair.0.clone());
    (inputs, job.read(pairs.map(|pair| pair.1), watermarks))
}

pub fn send<T>(input: &Input<T>, records: impl IntoIterator<Item = T>) {
    records.into_iter().for_each(|record| _ = input.send(record).unwrap());
}

/// The count of one key in each tumbling window, and the times of the late records.
pub struct Tally {
    fired: Collected<(i64, u64)>,
    pub late: Collected<i64>,
}

impl Tally {
    /// In windows of 10.
    pub fn of(notes: Stream<Note>) -> Self {
        Self::in_windows(10, notes)
    }

    pub fn in_windows(size: u64, notes: Stream<Note>) -> Self {
        let records = notes.filter(Note::is_record);
        let mut windowed = records.key_by(|_| ()).window(Tumbling::of(millis(size)));
        let late = windowed.late().map(|late| late.record.time()).collect();
        let counts = windowed.aggregate(Count);
        Self { fired: counts.map(|count| (count.window.start, count.value)).collect(), late }
    }

    /// The start and count of each window that has fired since the last call.
    pub fn fired(&self) -> Vec<(i64, u64)> {
        self.fired.take()
    }
}

/// Waits until every worker is at `watermark`, and so has passed on all that it fires.
#[track_caller]
pub fn reach(job: &Handle, watermark: i64) -> Status {
    eventually(job, |status| status.workers.iter().all(|w| w.watermark == Some(watermark)))
}

/// Waits until a partition has given so many records and is in `state`.
#[track_caller]
pub fn settle(job: &Handle, partition: usize, records: u64, state: PartitionState) -> Status {
    eventually(job, |status| {
        (status.partitions[partition].records, status.partitions[partition].state)
            == (records, state)
    })
}

/// Waits until the workers hold so many entries of state in all.
#[track_caller]
pub fn hold(job: &Handle, entries: usize) -> Status {
    eventually(job, |s| s.workers.iter().map(|w| w.open.entries).sum::<usize>() == entries)
}
