//! Records that wait for the watermark to reach their time.

use super::time_queue::TimeQueue;
use crate::{Item, Place, Saved};

/// About how many records are taken out at once.
const BATCH: usize = 256;

/// Gives records back in order of time, and those of one time in the order they were added.
pub(crate) struct ReorderBuffer<K, T> {
    records: TimeQueue<Item<K, T>>,
    /// The place of each, which is kept only if a later stage needs it.
    places: Option<TimeQueue<(i64, Place)>>,
    /// Room for those that are on their way out.
    due_records: Vec<Item<K, T>>,
    due_places: Vec<(i64, Place)>,
}

impl<K: Clone, T> ReorderBuffer<K, T> {
    pub fn new(keeps_places: bool) -> Self {
        Self {
            records: TimeQueue::default(),
            places: keeps_places.then(TimeQueue::default),
            due_records: Vec::new(),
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
    pub fn push(&mut self, place: Place, item: Item<K, T>) {
        if let Some(places) = &mut self.places {
            places.push((item.time, place));
        }
        self.records.push(item);
    }

    /// Fills the empty list `due` with all records of the first few times up to `through`, and returns
    /// whether there were any. The stamp of each one's place is now its time.
    pub fn take_some(&mut self, through: i64, due: &mut Vec<(Place, Item<K, T>)>) -> bool {
        if !self.records.take_some(through, &mut self.due_records, BATCH) {
            // One time may have had very many.
            due.shrink_to(4 * BATCH);
            self.due_records.shrink_to(4 * BATCH);
            self.due_places.shrink_to(4 * BATCH);
            return false;
        }
        due.extend(self.due_records.drain(..).map(|item| (Place::at(item.time), item)));
        if let Some(places) = &mut self.places {
            places.take_some(through, &mut self.due_places, BATCH);
            for ((place, _), (stamp, kept)) in due.iter_mut().zip(self.due_places.drain(..)) {
                *place = Place { stamp, ..kept };
            }
        }
        true
    }

    /// Appends the records to `saved`. One whose place is not kept has [`Place::FIRST`].
    pub fn save<S>(&self, copy: fn(&T) -> T, saved: &mut Vec<(K, Saved<S, T>)>) {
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
