//! Records that are many panes behind the watermark, and within the allowed lateness.

use proptest::prelude::*;
use weirline_tests::{
    arbitrary::{cases, feed, restarts},
    model::{Assignment, Shape},
};

use crate::jobs::{Firings, Windowing};

proptest! {
    #![proptest_config(cases(32))]

    #[test]
    fn they_find_sessions_that_span_many_panes(
        restarts in restarts(), mut feed in feed(150), gap in 2..6_u64, lateness in 40..150_u64,
    ) {
        // With few keys, sessions grow long.
        feed.partitions.iter_mut().flatten().for_each(|event| event.key %= 2);
        let windows = (Assignment::Shaped(Shape::Sessions { gap }), lateness);
        Windowing { windows, firings: Firings::Usual(None), as_changes: false }.check(&restarts, &feed);
    }

    #[test]
    fn they_fire_each_sliding_window_again(
        restarts in restarts(), feed in feed(100), size in 20..60_u64, slide in 3..8_u64,
    ) {
        let windows = (Assignment::Shaped(Shape::Sliding { size, slide, offset: 0 }), 50);
        Windowing { windows, firings: Firings::Usual(None), as_changes: false }.check(&restarts, &feed);
    }
}
