//! A day of made-up taxi rides and their fares, the same in every run.

#![allow(dead_code, reason = "each example uses a part")]

use fastrand::Rng;

pub const MINUTE: i64 = 60_000;
pub const HOUR: i64 = 60 * MINUTE;
const RIDES: u32 = 2000;

/// Longitude and latitude.
pub type Point = (f64, f64);

/// The start or the end of a ride.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RideEvent {
    pub ride: u32,
    pub is_start: bool,
    pub at: i64,
    pub from: Point,
    pub to: Point,
}

/// What was paid for a ride.
#[derive(Clone, Copy, Debug)]
pub struct Fare {
    pub ride: u32,
    pub driver: u32,
    pub at: i64,
    pub tip_cents: u32,
}

fn start_time(ride: u32) -> i64 {
    i64::from(ride) * 24 * HOUR / i64::from(RIDES)
}

/// Events arrive less than a minute out of order. One ride in a hundred never ends.
pub fn ride_events() -> Vec<RideEvent> {
    let mut random = Rng::with_seed(1);
    let mut events = Vec::new();
    for ride in 0..RIDES {
        let [from, to] =
            [(); 2].map(|()| (-74.1 + random.f64() * 0.45, 40.45 + random.f64() * 0.6));
        let start = RideEvent { ride, is_start: true, at: start_time(ride), from, to };
        events.push(start);
        let longest = if random.u8(..20) == 0 { 4 * HOUR } else { HOUR };
        if random.u8(..100) > 0 {
            events.push(RideEvent {
                is_start: false,
                at: start.at + random.i64(1..longest),
                ..start
            });
        }
    }
    events.sort_by_cached_key(|event| event.at + random.i64(0..MINUTE));
    events
}

/// Fares arrive in order of time. Each is booked within an hour of its ride's start, before or after.
pub fn fares() -> Vec<Fare> {
    let mut random = Rng::with_seed(2);
    let mut fares = Vec::from_iter((0..RIDES).map(|ride| Fare {
        ride,
        driver: random.u32(..30),
        at: (start_time(ride) + random.i64(-HOUR..HOUR)).max(0),
        tip_cents: random.u32(..900),
    }));
    fares.sort_by_key(|fare| fare.at);
    fares
}
