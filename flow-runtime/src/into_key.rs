//! Borrowed text in place of an owned key.

/// A key of a [`MapState`](crate::MapState), or a value of a [`Distinct`](crate::aggregate::Distinct): the `K` itself,
/// or borrowed text, which is copied only if it is new.
pub trait IntoKey<K> {
    /// What the key is looked up as.
    type Borrowed: ?Sized;

    /// It is there if owning the key takes a copy, so that looking for it first is worth while.
    #[doc(hidden)]
    fn borrowed(&self) -> Option<&Self::Borrowed>;

    #[doc(hidden)]
    fn into_key(self) -> K;
}

impl<K> IntoKey<K> for K {
    type Borrowed = K;

    #[inline]
    fn borrowed(&self) -> Option<&K> {
        None
    }

    #[inline]
    fn into_key(self) -> K {
        self
    }
}

impl IntoKey<String> for &str {
    type Borrowed = str;

    #[inline]
    fn borrowed(&self) -> Option<&str> {
        Some(self)
    }

    #[inline]
    fn into_key(self) -> String {
        self.to_owned()
    }
}
