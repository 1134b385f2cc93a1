//! Windows that count records give the results of the canonical run.

use proptest::{option, prelude::*};
use weirline::{Contents, Counted, millis};
use weirline_tests::{
    across_restarts,
    arbitrary::{cases, feed, lateness, restarts, shape},
    model::{self, Assignment, Event},
    restart::Ledger,
};

use crate::jobs::{DISORDER, Firings, Windowing, keyed, row, sorted};

proptest! {
    #![proptest_config(cases(48))]

    #[test]
    fn count_windows_with_and_without_a_time_to_live(
        restarts in restarts(), feed in feed(DISORDER), size in 1..8_usize, slide in 1..8_usize,
        time_to_live in option::of(1..30_i64), by_time: bool,
    ) {
        let (slide, results, late) = (slide.min(size), Ledger::default(), Ledger::default());
        across_restarts(&restarts, [&feed], |[events]| {
            let mut keyed = if by_time { keyed(events).in_time_order() } else { keyed(events) };
            keyed.late().in_read_order().sink(late.clone());
            if let Some(time_to_live) = time_to_live {
                keyed = keyed.time_to_live(millis(time_to_live as u64));
            }
            let windows = keyed.window(Counted::of(size as u64).every(slide as u64));
            windows.aggregate(Contents::of(Event::clone, |events| events)).map(row).sink(results.clone());
        });
        let in_order = model::in_time_order(&feed.run(), |event| event);
        let (taken, missed) = if by_time { (in_order.results, in_order.late) } else { (feed.run(), Vec::new()) };
        prop_assert_eq!(late.rows(), missed);
        let expected = model::count_windows(&taken, (size, slide), time_to_live);
        prop_assert_eq!(sorted(results.rows()), sorted(expected.into_iter().map(row)));
    }

    #[test]
    fn early_firing_after_so_many_records(
        restarts in restarts(), feed in feed(DISORDER), shape in shape(), lateness in lateness(),
        records in 1..5_u64,
    ) {
        let (windows, firings) = ((Assignment::Shaped(shape), lateness), Firings::Usual(Some(records)));
        Windowing { windows, firings, as_changes: false }.check(&restarts, &feed);
    }
}
