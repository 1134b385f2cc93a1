//! Reads inputs for their profile.

use weirline::{
    files::{Input, Reader},
    millis,
};

use super::{
    disorder::{DELAYS, Disorder},
    report::{Loss, Profile},
};
use crate::{
    error::Error,
    query::Query,
    read::{
        Decoder, Reading,
        schema::{Schema, Wanted},
        source::InOrder,
    },
    run::count_late_rows,
    window::WindowSpec,
};

/// Makes a [`Profile`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profiler {
    /// The time, the keys, and how they are written.
    pub reading: Reading,
    /// The windows whose losses are counted. With `None`, any row behind the watermark is lost.
    pub window: Option<WindowSpec>,
    /// How much later on the clock those windows start, in milliseconds.
    pub offset_ms: i64,
    /// Whether to count rows that cannot be read, and go on.
    pub skips_bad_rows: bool,
}

impl Profiler {
    /// Counts any row behind the watermark as lost, and fails at a bad row.
    pub fn new(reading: Reading) -> Self {
        Self { reading, window: None, offset_ms: 0, skips_bad_rows: false }
    }

    /// Reads `inputs` on the calling thread, and now and then tells `progress` the rows so far.
    pub fn run(&self, inputs: &[Input], mut progress: impl FnMut(u64)) -> Result<Profile, Error> {
        let wanted =
            Wanted { columns: Vec::new(), keeps_text: false, keeps_bad_rows: self.skips_bad_rows };
        let schema = Schema::new(self.reading.clone(), wanted, inputs)?;
        let query = self.window.map(|window| Query {
            offset_ms: self.offset_ms,
            ..Query::new(self.reading.clone(), window)
        });

        let mut disorder =
            Disorder::new(query.as_ref().map(Query::windowing).transpose()?, self.reading.max_jump);
        let mut bad_rows = 0;
        for (file, input) in inputs.iter().enumerate() {
            disorder.next_file();
            let mut reader = Reader::new(input.clone(), Decoder::new(&schema, file)).peekable();
            let mut in_order = InOrder::new(&schema, file);
            while reader.peek().is_some() {
                let mut rows = reader.by_ref().take(1024).collect::<Result<Vec<_>, _>>()?;
                in_order.settle(&mut rows)?;
                let timeless = rows.extract_if(.., |row| row.is_bad());
                bad_rows += timeless.filter(|row| !row.is_filtered()).count() as u64;
                disorder.add(&rows);
                progress(disorder.rows);
            }
        }
        if let Some(unseen) = schema.unseen_field() {
            return Err(Error::Unreadable(unseen));
        }

        if schema.has_only_bad_rows() {
            return Err(Error::Unreadable(schema.no_row_read()));
        }

        let mut losses = losses(&disorder);
        let sessions = query.filter(|query| matches!(query.window, WindowSpec::Session(_)));
        let can_reread = inputs.iter().all(Input::is_file);
        let is_exact = sessions.is_none() || can_reread;
        // A row that is late alone may yet join an open session, which only the job itself can tell.
        if let Some(mut query) = sessions.filter(|_| can_reread) {
            for loss in losses.iter_mut().filter(|loss| loss.lost > 0) {
                query.max_delay = Some(millis(loss.max_delay_ms));
                loss.lost = count_late_rows(&query, &schema)?;
            }
            losses.dedup_by_key(|loss| loss.lost);
        }
        Ok(Profile::new(&disorder, &schema, bad_rows, losses, is_exact))
    }
}

/// Each delay that loses markedly fewer rows than the one before, up to the least that loses none.
fn losses(disorder: &Disorder) -> Vec<Loss> {
    let all = (0..DELAYS.len())
        .map(|step| Loss { max_delay_ms: DELAYS[step], lost: disorder.needed.above(step) });
    let mut losses: Vec<_> = all.take_while(|loss| loss.lost > 0).collect();
    losses.dedup_by(|this, before| this.lost * 10 > before.lost * 9);
    losses.push(Loss { max_delay_ms: disorder.needed.max, lost: 0 });
    losses
}
