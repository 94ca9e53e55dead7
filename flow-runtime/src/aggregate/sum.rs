//! Counts, sums and means.

use std::any::type_name;

use super::Merge;
use crate::{Decimal, FlowRow};

/// How many rows there were. It is a `uint64` column.
#[derive(FlowRow, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Count(u64);

impl Count {
    /// Counts one more.
    #[inline]
    pub fn add(&mut self) {
        self.0 += 1;
    }

    /// The count.
    #[inline]
    #[must_use]
    pub fn get(&self) -> u64 {
        self.0
    }
}

impl Merge for Count {
    #[inline]
    fn merge(&mut self, other: &Self) {
        self.0 += other.0;
    }
}

/// What [`Sum`] and [`Mean`] take: an integer, a float or a [`Decimal`].
pub trait Number: Copy + Default + sealed::Arithmetic {}

mod sealed {
    pub trait Arithmetic: Sized {
        fn checked_sum(self, other: Self) -> Option<Self>;
        fn into_float(self) -> f64;
    }
}

macro_rules! numbers {
    ($($ty:ty),* => |$left:ident, $right:ident| $sum:expr) => {$(
        impl Number for $ty {}

        impl sealed::Arithmetic for $ty {
            #[inline]
            fn checked_sum(self, $right: Self) -> Option<Self> {
                let $left = self;
                $sum
            }

            #[inline]
            fn into_float(self) -> f64 {
                self as f64
            }
        }
    )*};
}

numbers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize => |left, right| left.checked_add(right));
numbers!(f32, f64 => |left, right| Some(left + right));

impl<const PRECISION: u8, const SCALE: u8> Number for Decimal<PRECISION, SCALE> {}

impl<const PRECISION: u8, const SCALE: u8> sealed::Arithmetic for Decimal<PRECISION, SCALE> {
    #[inline]
    fn checked_sum(self, other: Self) -> Option<Self> {
        Self::from_units(self.units().checked_add(other.units())?)
    }

    #[inline]
    fn into_float(self) -> f64 {
        self.units() as f64 / 10_f64.powi(SCALE.into())
    }
}

/// The sum of the values. It is a column of their type.
///
/// A sum that its type cannot hold fails the run, with the key and the row; it never wraps around.
#[derive(FlowRow, Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sum<T>(T);

impl<T: Number> Sum<T> {
    /// Adds a value.
    ///
    /// # Panics
    ///
    /// If the sum overflows.
    #[inline]
    #[track_caller]
    pub fn add(&mut self, value: T) {
        match self.0.checked_sum(value) {
            Some(sum) => self.0 = sum,
            None => panic!("a `Sum<{}>` overflowed; give it a wider type", type_name::<T>()),
        }
    }

    /// The sum, which is zero if there was no value.
    #[inline]
    #[must_use]
    pub fn get(&self) -> T {
        self.0
    }
}

impl<T: Number> Merge for Sum<T> {
    #[inline]
    fn merge(&mut self, other: &Self) {
        self.add(other.0);
    }
}

/// The arithmetic mean of the values, worked out in `f64`. It is a tuple column of their sum and their count.
#[derive(FlowRow, Clone, Copy, Debug, Default, PartialEq)]
pub struct Mean(f64, u64);

impl Mean {
    /// Adds a value.
    #[inline]
    pub fn add(&mut self, value: impl Number) {
        self.merge(&Self(value.into_float(), 1));
    }

    /// The mean, if there was a value.
    #[inline]
    #[must_use]
    pub fn get(&self) -> Option<f64> {
        let Self(sum, count) = *self;
        (count > 0).then(|| sum / count as f64)
    }
}

impl Merge for Mean {
    #[inline]
    fn merge(&mut self, other: &Self) {
        *self = Self(self.0 + other.0, self.1 + other.1);
    }
}
