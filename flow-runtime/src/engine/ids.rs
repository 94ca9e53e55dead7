//! The numbers of a plan's parts, each a type of its own, and vectors that only that type can index.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut, Index, IndexMut};

pub(crate) trait Id: Copy {
    fn new(position: usize) -> Self;
    fn position(self) -> usize;
}

macro_rules! ids {
    ($($(#[$doc:meta])* $id:ident, $vector:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $id(usize);

        pub(crate) type $vector<T> = IdVec<$id, T>;

        impl Id for $id {
            fn new(position: usize) -> Self {
                Self(position)
            }

            fn position(self) -> usize {
                self.0
            }
        }
    )*};
}

ids! {
    /// A computation.
    NodeId, ByNode;
    /// A stream of messages between computations.
    StreamId, ByStream;
    /// Anything that has a watermark: a stream of messages, a timer stream or a visitor.
    WatermarkId, ByWatermark;
}

/// The streams of messages come first among the watermarks.
impl From<StreamId> for WatermarkId {
    fn from(stream: StreamId) -> Self {
        Self(stream.0)
    }
}

/// One `T` for each id.
#[derive(Clone)]
pub(crate) struct IdVec<I, T>(Vec<T>, PhantomData<I>);

impl<I: Id, T> IdVec<I, T> {
    pub(crate) fn push(&mut self, item: T) -> I {
        self.0.push(item);
        I::new(self.0.len() - 1)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (I, &T)> {
        (0..).map(I::new).zip(&self.0)
    }

    pub(crate) fn find(&self, is_wanted: impl FnMut(&T) -> bool) -> Option<I> {
        self.0.iter().position(is_wanted).map(I::new)
    }

    pub(crate) fn map<U>(&self, convert: impl FnMut(&T) -> U) -> IdVec<I, U> {
        self.0.iter().map(convert).collect()
    }
}

impl<I, T> FromIterator<T> for IdVec<I, T> {
    fn from_iter<Items: IntoIterator<Item = T>>(items: Items) -> Self {
        Self(items.into_iter().collect(), PhantomData)
    }
}

impl<I: Id, T> Index<I> for IdVec<I, T> {
    type Output = T;

    fn index(&self, id: I) -> &T {
        &self.0[id.position()]
    }
}

impl<I: Id, T> IndexMut<I> for IdVec<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        &mut self.0[id.position()]
    }
}

impl<I, T> Deref for IdVec<I, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<I, T> DerefMut for IdVec<I, T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}
