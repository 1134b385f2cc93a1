//! The typed half of an edge of the graph.

use std::{any::Any, marker::PhantomData, sync::Arc};

use parking_lot::Mutex;

use super::{BoxConsumer, Build, ThreadContext, consumer::Discard};
use crate::Error;

/// The open end of a stream. Whatever consumes the stream leaves here a way to make the consumer of
/// each thread that produces it.
pub(crate) struct TypedEdge<T>(AnyEdge, PhantomData<fn(T) -> T>);

impl<T> Default for TypedEdge<T> {
    fn default() -> Self {
        Self(AnyEdge::default(), PhantomData)
    }
}

impl<T> Clone for TypedEdge<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T: 'static> TypedEdge<T> {
    pub fn connect(
        &self,
        mut make: impl FnMut(&mut Build, &ThreadContext) -> Result<BoxConsumer<T>, Error>
        + Send
        + 'static,
    ) {
        self.0.connect(Box::new(move |build, context| Ok(Box::new(make(build, context)?))));
    }

    pub fn consumer(
        &self,
        build: &mut Build,
        context: &ThreadContext,
    ) -> Result<BoxConsumer<T>, Error> {
        match self.0.consumer(build, context)?.map(<Box<dyn Any>>::downcast) {
            Some(Ok(consumer)) => Ok(*consumer),
            Some(Err(_)) => unreachable!("both ends of an edge have its type"),
            None => Ok(Box::new(Discard)),
        }
    }
}

/// Makes a [`BoxConsumer`], with its type hidden.
type MakeConsumer = dyn FnMut(&mut Build, &ThreadContext) -> Result<Box<dyn Any>, Error> + Send;

/// The part that is the same for every type, and so is compiled once.
#[derive(Clone, Default)]
struct AnyEdge(Arc<Mutex<Option<Box<MakeConsumer>>>>);

impl AnyEdge {
    fn connect(&self, make: Box<MakeConsumer>) {
        *self.0.lock() = Some(make);
    }

    fn consumer(
        &self,
        build: &mut Build,
        context: &ThreadContext,
    ) -> Result<Option<Box<dyn Any>>, Error> {
        self.0.lock().as_mut().map(|make| make(build, context)).transpose()
    }
}
