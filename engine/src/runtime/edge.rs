//! The typed half of an edge of the graph.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{BoxConsumer, Build, ThreadContext, consumer::Discard};
use crate::Error;

type MakeConsumer<T> =
    dyn FnMut(&mut Build, &ThreadContext) -> Result<BoxConsumer<T>, Error> + Send;

/// The open end of a stream. Whatever consumes the stream leaves here a way to make the consumer of
/// each thread that produces it.
pub(crate) struct TypedEdge<T>(Arc<Mutex<Option<Box<MakeConsumer<T>>>>>);

impl<T> Default for TypedEdge<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for TypedEdge<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> TypedEdge<T> {
    pub fn connect(
        &self,
        make: impl FnMut(&mut Build, &ThreadContext) -> Result<BoxConsumer<T>, Error> + Send + 'static,
    ) {
        *self.0.lock() = Some(Box::new(make));
    }

    pub fn consumer(
        &self,
        build: &mut Build,
        context: &ThreadContext,
    ) -> Result<BoxConsumer<T>, Error> {
        match &mut *self.0.lock() {
            Some(make) => make(build, context),
            None => Ok(Box::new(Discard)),
        }
    }
}
