//! Keeps the taxi rides that both start and end in New York City.

mod taxi;

use taxi::{Point, RideEvent};
use weirline::{BoxError, Job, Watermarks, minutes, source};

fn is_in_city((longitude, latitude): Point) -> bool {
    (-74.05..=-73.7).contains(&longitude) && (40.5..=41.0).contains(&latitude)
}

fn main() -> Result<(), BoxError> {
    let job = Job::new();
    let watermarks = Watermarks::bounded(|event: &RideEvent| event.at, minutes(1));
    let kept = job
        .read([source::collection(taxi::ride_events())], watermarks)
        .filter(|event| is_in_city(event.from) && is_in_city(event.to))
        .collect();
    job.run()?;

    let kept = kept.take();
    println!("{} events are of rides within the city", kept.len());

    let mut expected = taxi::ride_events();
    expected.retain(|event| [event.from, event.to].into_iter().all(is_in_city));
    assert_eq!(kept, expected);
    Ok(())
}
