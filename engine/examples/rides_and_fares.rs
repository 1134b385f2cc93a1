//! Pairs the start of each taxi ride with its fare, whichever comes first.

mod taxi;

use taxi::{Fare, RideEvent};
use weirline::{BoxError, Job, Watermarks, minutes, source};

fn main() -> Result<(), BoxError> {
    let job = Job::new();
    let watermarks = Watermarks::bounded(|event: &RideEvent| event.at, minutes(1));
    let starts = job
        .read([source::collection(taxi::ride_events())], watermarks)
        .filter(|event| event.is_start)
        .key_by(|start| start.ride);
    let fares = job
        .read([source::collection(taxi::fares())], Watermarks::ascending(|fare: &Fare| fare.at))
        .key_by(|fare| fare.ride);
    // Without a time to live, the join would keep every ride for ever.
    let pairs = starts
        .connect(fares)
        .time_to_live(minutes(120))
        .join(|start, fare| (start.ride, start.at, fare.tip_cents))
        .collect();
    job.run()?;

    let mut pairs = pairs.take();
    pairs.sort();
    println!("{} rides have a fare", pairs.len());

    let (mut expected, fares) = (Vec::new(), taxi::fares());
    for start in taxi::ride_events().iter().filter(|event| event.is_start) {
        let fare = fares.iter().find(|fare| fare.ride == start.ride);
        expected.extend(fare.map(|fare| (start.ride, start.at, fare.tip_cents)));
    }
    expected.sort();
    assert_eq!(pairs, expected);
    Ok(())
}
