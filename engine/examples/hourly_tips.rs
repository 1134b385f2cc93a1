//! Finds the taxi driver with the most tips in each hour.

mod taxi;

use std::collections::BTreeMap;

use taxi::{Fare, HOUR};
use weirline::{BoxError, Job, MaxBy, Sum, Tumbling, Watermarks, minutes, source};

fn main() -> Result<(), BoxError> {
    let job = Job::new();
    let best = job
        .read([source::collection(taxi::fares())], Watermarks::ascending(|fare: &Fare| fare.at))
        .key_by(|fare| fare.driver)
        .window(Tumbling::of(minutes(60)))
        .aggregate(Sum::of(|fare: &Fare| fare.tip_cents))
        .map(|tips| (tips.key, tips.value))
        .key_by(|_| ())
        .window(Tumbling::of(minutes(60)))
        .aggregate(MaxBy::of(|&(_, cents): &(u32, u32)| cents, |&tips| tips))
        .map(|best| (best.window.start / HOUR, best.value))
        .collect();
    job.run()?;

    let best = best.take();
    for (hour, (driver, cents)) in &best {
        println!("hour {hour}: driver {driver} got {cents} cents");
    }

    let (mut tips, mut expected) = (BTreeMap::new(), BTreeMap::new());
    for fare in taxi::fares() {
        *tips.entry((fare.at / HOUR, fare.driver)).or_insert(0) += fare.tip_cents;
    }
    for ((hour, driver), cents) in tips {
        if expected.get(&hour).is_none_or(|&(_, most)| cents > most) {
            expected.insert(hour, (driver, cents));
        }
    }
    assert_eq!(best, Vec::from_iter(expected));
    Ok(())
}
