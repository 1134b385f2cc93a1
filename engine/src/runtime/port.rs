//! Joins the typed ends of an edge.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{BoxOutlet, Build, Seat, outlet::Discard};
use crate::Error;

type MakeOutlet<T> = dyn FnMut(&mut Build, &Seat) -> Result<BoxOutlet<T>, Error> + Send;

/// The open end of a stream. Whatever consumes the stream leaves here a way to make the outlet of
/// each thread that produces it.
pub(crate) struct Port<T>(Arc<Mutex<Option<Box<MakeOutlet<T>>>>>);

impl<T> Default for Port<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Port<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Port<T> {
    pub fn connect(
        &self,
        make: impl FnMut(&mut Build, &Seat) -> Result<BoxOutlet<T>, Error> + Send + 'static,
    ) {
        *self.0.lock() = Some(Box::new(make));
    }

    pub fn outlet(&self, build: &mut Build, seat: &Seat) -> Result<BoxOutlet<T>, Error> {
        match &mut *self.0.lock() {
            Some(make) => make(build, seat),
            None => Ok(Box::new(Discard)),
        }
    }
}
