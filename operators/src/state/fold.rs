//! How records become the value that is kept for their key and pane.

pub(crate) trait Fold<T> {
    type Value: Clone + Send + 'static;
    /// The value of a single record, in as few bytes as hold it. Moving these is most of the work
    /// where keys seldom repeat.
    type Single: Clone + Send + 'static;

    fn single(&self, time: i64, record: &T) -> Self::Single;
    fn widen(single: Self::Single) -> Self::Value;
    fn add(&self, value: &mut Self::Value, time: i64, record: &T);
    fn merge(&self, value: &mut Self::Value, other: Self::Value);
    /// As [`Aggregate::is_cheap_to_create`](crate::aggregate::Aggregate::is_cheap_to_create).
    fn is_cheap_to_create(&self) -> bool;

    #[inline(always)]
    fn create(&self, time: i64, record: &T) -> Self::Value {
        Self::widen(self.single(time, record))
    }
}
