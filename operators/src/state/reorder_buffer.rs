//! Records that wait for the watermark to reach their time.

use super::time_queue::TimeQueue;
use crate::{Item, Place, Placed, Saved, placed::Segment};

/// Records are taken out until there are so many: enough to look keys up ahead, but few enough that a
/// time with many records goes alone, and is not copied.
const BATCH: usize = 64;

/// Gives records back in order of time, and those of one time in the order they were added.
pub(crate) struct ReorderBuffer<K, T> {
    records: TimeQueue<Item<K, T>>,
    /// The place of each, which is kept only if a later stage needs it.
    places: Option<TimeQueue<(i64, Place)>>,
    /// Room for those that are on their way out.
    due_places: Vec<(i64, Place)>,
}

impl<K: Clone, T> ReorderBuffer<K, T> {
    pub fn new(keeps_places: bool) -> Self {
        Self {
            records: TimeQueue::default(),
            places: keeps_places.then(TimeQueue::default),
            due_places: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.records.len()
    }

    pub fn earliest(&self) -> Option<i64> {
        self.records.earliest()
    }

    #[inline(always)]
    pub fn push(&mut self, place: &Place, item: Item<K, T>) {
        if let Some(places) = &mut self.places {
            places.push((item.time, *place));
        }
        self.records.push(item);
    }

    /// Fills the empty list `due` with all records of the first few times up to `through`, and returns
    /// whether there were any. The stamp of each one's place is now its time.
    pub fn take_some(&mut self, through: i64, due: &mut Placed<Item<K, T>>) -> bool {
        let mut start = 0;
        while start < BATCH && self.records.take_next(through, &mut due.records) {
            let stamp = due.records[start].time;
            if let Some(places) = &mut self.places {
                places.take_next(through, &mut self.due_places);
                let places = self.due_places.drain(..).map(|(_, kept)| Place { stamp, ..kept });
                due.segments
                    .extend(places.zip(start..).map(|(place, start)| Segment { place, start }));
            } else {
                due.segments.push(Segment { place: Place::at(stamp), start });
            }
            start = due.len();
        }
        if start == 0 {
            // One time may have had very many.
            due.shrink_to(64 * BATCH);
            self.due_places.shrink_to(64 * BATCH);
        }
        start > 0
    }

    /// Appends the records to `saved`. One whose place is not kept has [`Place::FIRST`].
    pub fn save<S, U>(&self, copy: impl Fn(&T) -> U, saved: &mut Vec<(K, Saved<S, U>)>) {
        let mut places = Vec::new();
        if let Some(kept) = &self.places {
            kept.for_each(|&(_, place)| places.push(place));
        }
        let mut places = places.into_iter();
        self.records.for_each(|Item { key, time, record }| {
            let place = places.next().unwrap_or(Place::FIRST);
            saved.push((key.clone(), Saved::Waiting(*time, place, copy(record))));
        });
    }
}
