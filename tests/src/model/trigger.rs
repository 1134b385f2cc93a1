//! Windows that keep a list of their records, fire by some rules, and retract what they replace.

use std::collections::BTreeSet;

use weirline::{Action, Change, END_OF_TIME, Firing, Late, NO_WATERMARK, Window, Windowed};

use super::{Element, Event, Run, Shape, Stage, count::span};

/// Where records go.
#[derive(Clone, Copy, Debug)]
pub enum Assignment {
    /// Into windows of one shape.
    Shaped(Shape),
    /// Into sessions, with the gap that this function gives.
    GapOf(fn(&Event) -> u64),
    /// Into one window for each key, which may have a time to live.
    Global(Option<i64>),
}

/// When a window does what.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// After so many records of an open window. The count then starts afresh.
    pub after_records: Option<(u64, Action)>,
    /// So many milliseconds after the time of the record that starts a count.
    pub after_millis: Option<(i64, Action)>,
    /// Whether each of those timers sets the next.
    pub repeats: bool,
    /// At the window's end.
    pub at_end: Action,
    /// For each record after that.
    pub when_late: Action,
}

impl Rules {
    /// Those of windows without a trigger, which may fire early after so many records.
    pub fn usual(early_records: Option<u64>) -> Self {
        Self {
            after_records: early_records.map(|records| (records, Action::Fire)),
            after_millis: None,
            repeats: false,
            at_end: Action::Fire,
            when_late: Action::Fire,
        }
    }
}

type Row = Windowed<u8, Vec<Event>>;

const GLOBAL: Window = Window { start: i64::MIN, end: i64::MAX };

/// A window that is not closed.
struct Kept {
    key: u8,
    window: Window,
    has_ended: bool,
    events: Vec<Event>,
    count: u64,
    timers: BTreeSet<i64>,
    /// Its results that stand, with those of the sessions that it has swallowed.
    rows: Vec<Row>,
    expiry: i64,
}

/// What the watermark's passing a time can do. Those of one time happen in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    Timer,
    End,
    Retraction,
    Close,
    Expiry,
}

struct Model {
    assignment: Assignment,
    rules: Rules,
    lateness: i64,
    kept: Vec<Kept>,
    watermark: i64,
    last_time: i64,
    stage: Stage<Change<Row>>,
}

/// Gives the windows' records as changes, without watermarks. The insertions alone are the plain
/// results. Times must be far from their limits.
pub fn triggered_windows(
    input: &Run<Event>,
    assignment: Assignment,
    rules: Rules,
    lateness: u64,
) -> Stage<Change<Row>> {
    let mut model = Model {
        assignment,
        rules,
        lateness: lateness as i64,
        kept: Vec::new(),
        watermark: NO_WATERMARK,
        last_time: input.records().map(|event| event.time).max().unwrap_or(NO_WATERMARK),
        stage: Stage::new(input),
    };
    for element in &input.0 {
        match *element {
            Element::Watermark(rise) => model.watermark = rise,
            Element::Record(event) => model.take(event),
        }
        model.catch_up();
    }
    while !model.kept.is_empty() {
        model.end_global(0);
    }
    model.stage
}

impl Model {
    fn take(&mut self, event: Event) {
        let (spans, merges) = match self.assignment {
            Assignment::Shaped(shape) => {
                let spans = shape.spans(event.time.into()).into_iter();
                let spans =
                    spans.map(|(start, end)| Window { start: start as i64, end: end as i64 });
                (spans.collect(), matches!(shape, Shape::Sessions { .. }))
            }
            Assignment::GapOf(gap) => {
                let end = event.time + gap(&event).max(1) as i64;
                (vec![Window { start: event.time, end }], true)
            }
            Assignment::Global(_) => (vec![GLOBAL], false),
        };
        let has_expired = |kept: &Kept| kept.key == event.key && kept.expiry < event.time;
        if let Some(index) = self.kept.iter().position(has_expired) {
            self.end_global(index);
        }
        let mut is_taken = false;
        for span in spans {
            let kept = self.merged(event, span, merges);
            if kept.window.end.saturating_add(self.lateness) > self.watermark {
                self.kept.push(kept);
                self.add(self.kept.len() - 1, event);
                is_taken = true;
            }
        }
        if !is_taken && event.time + self.lateness < self.watermark {
            let (time, watermark) = (event.time, self.watermark);
            self.stage.late.push(Late { record: event, time, watermark });
        } else if !is_taken {
            self.stage.in_no_window += 1;
        }
    }

    /// Removes the windows that `span` is, or touches, and returns them as one.
    fn merged(&mut self, event: Event, span: Window, merges: bool) -> Kept {
        let expiry = match self.assignment {
            Assignment::Global(Some(ttl)) => event.time.max(self.watermark) + ttl,
            _ => END_OF_TIME,
        };
        let mut all = Kept {
            key: event.key,
            window: span,
            has_ended: false,
            events: Vec::new(),
            count: 0,
            timers: BTreeSet::new(),
            rows: Vec::new(),
            expiry,
        };
        let joins = |other: &mut Kept| {
            let touches = other.window.start <= span.end && span.start <= other.window.end;
            other.key == event.key && if merges { touches } else { other.window == span }
        };
        for other in self.kept.extract_if(.., joins) {
            all.window.start = all.window.start.min(other.window.start);
            all.window.end = all.window.end.max(other.window.end);
            all.events.extend(other.events);
            all.count += other.count;
            all.timers.extend(other.timers);
            all.rows.extend(other.rows);
            all.expiry = all.expiry.max(other.expiry);
        }
        Kept { has_ended: all.window.end <= self.watermark, ..all }
    }

    fn add(&mut self, index: usize, event: Event) {
        let kept = &mut self.kept[index];
        kept.events.push(event);
        if kept.has_ended {
            return self.act(index, self.rules.when_late, Firing::LateUpdate);
        }
        kept.count += 1;
        if let Some((delay, _)) = self.rules.after_millis.filter(|_| kept.count == 1) {
            kept.timers.insert(event.time + delay);
        }
        if let Some((_, action)) = self.rules.after_records.filter(|rule| kept.count >= rule.0) {
            kept.count = 0;
            self.act(index, action, Firing::Early);
        }
    }

    /// Does all that the watermark has passed, in order.
    fn catch_up(&mut self) {
        loop {
            // A global window with nothing in it is forgotten, and with it its expiry.
            self.kept.retain(|kept| {
                let is_unused = kept.events.is_empty() && kept.count == 0 && kept.timers.is_empty();
                kept.window != GLOBAL || !is_unused
            });
            let mut due = Vec::new();
            for (index, kept) in self.kept.iter().enumerate() {
                let mut add = |time: i64, what| due.push((time, what, kept.window, index));
                kept.timers.iter().for_each(|&time| add(time, Due::Timer));
                for row in kept.rows.iter().filter(|row| row.window != kept.window) {
                    add(row.window.end - 1, Due::Retraction);
                }
                if kept.window == GLOBAL {
                    if kept.expiry < self.last_time {
                        add(kept.expiry, Due::Expiry);
                    }
                } else if kept.has_ended {
                    add(kept.window.end + self.lateness - 1, Due::Close);
                } else {
                    add(kept.window.end - 1, Due::End);
                }
            }
            match due.into_iter().min() {
                Some((time, what, _, index)) if time < self.watermark => {
                    self.does(index, time, what)
                }
                _ => return,
            }
        }
    }

    fn does(&mut self, index: usize, time: i64, what: Due) {
        let kept = &mut self.kept[index];
        match what {
            Due::Timer => {
                let (delay, action) = self.rules.after_millis.unwrap();
                kept.timers.remove(&time);
                let can_fire = self.watermark < END_OF_TIME || time + delay <= self.last_time;
                if self.rules.repeats && can_fire {
                    kept.timers.insert(time + delay);
                }
                let firing = if kept.has_ended { Firing::LateUpdate } else { Firing::Early };
                self.act(index, action, firing);
            }
            Due::End => {
                (kept.has_ended, kept.count) = (true, 0);
                self.act(index, self.rules.at_end, Firing::OnTime);
            }
            Due::Retraction => {
                let is_due =
                    |row: &mut Row| row.window != kept.window && row.window.end - 1 == time;
                let rows = kept.rows.extract_if(.., is_due);
                self.stage.results.0.extend(rows.map(Change::Retract).map(Element::Record));
            }
            Due::Close => _ = self.kept.remove(index),
            Due::Expiry => self.end_global(index),
        }
    }

    fn end_global(&mut self, index: usize) {
        self.act(index, self.rules.at_end, Firing::Partial);
        self.kept.remove(index);
    }

    fn act(&mut self, index: usize, action: Action, firing: Firing) {
        let (kept, out) = (&mut self.kept[index], &mut self.stage.results.0);
        if matches!(action, Action::Fire | Action::FireAndPurge) && !kept.events.is_empty() {
            let (key, window, value) = (kept.key, kept.window, kept.events.clone());
            let mut row = Windowed { key, window, value, firing };
            if window == GLOBAL {
                row.window = span(&row.value);
                if firing == Firing::Early && action == Action::FireAndPurge {
                    row.firing = Firing::OnTime;
                }
            } else {
                out.extend(kept.rows.drain(..).map(Change::Retract).map(Element::Record));
                kept.rows.push(row.clone());
            }
            out.push(Element::Record(Change::Insert(row)));
        }
        if matches!(action, Action::Purge | Action::FireAndPurge) {
            kept.events.clear();
        }
    }
}
