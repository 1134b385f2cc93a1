//! The as-of join.

use either::Either;

use crate::by_time::TimeFunction;

/// Gives each left record the latest right record of its key that is not after it. Of several with
/// one time, that is the last in canonical order.
pub struct AsOf<F> {
    /// How many milliseconds older than the left record the right one may be.
    pub tolerance: Option<i64>,
    /// Makes a left record's result, if it is to have one.
    pub join: F,
}

impl<L, R, O, F> TimeFunction<Either<L, R>> for AsOf<F>
where
    L: Send + 'static,
    R: Send + 'static,
    F: Fn(L, Option<&R>) -> Option<O> + Send + Sync + 'static,
{
    /// The latest right record, with its time.
    type State = (i64, R);
    type Pending = L;
    type Output = O;

    const DEPENDS_ON_TIES: bool = true;

    #[inline(always)]
    fn add(&self, latest: &mut Option<(i64, R)>, time: i64, record: Either<L, R>) -> Option<L> {
        record.map_right(|right| *latest = Some((time, right))).left()
    }

    #[inline(always)]
    fn finish(&self, latest: &mut Option<(i64, R)>, time: i64, left: L) -> Option<O> {
        let latest = latest.as_ref().filter(|latest| self.last_use(latest.0) >= time);
        (self.join)(left, latest.map(|(_, right)| right))
    }

    #[inline(always)]
    fn expiry(&self, &(time, _): &(i64, R)) -> i64 {
        self.last_use(time)
    }
}

impl<F> AsOf<F> {
    #[inline(always)]
    fn last_use(&self, right_time: i64) -> i64 {
        self.tolerance.map_or(i64::MAX, |tolerance| right_time.saturating_add(tolerance))
    }
}
