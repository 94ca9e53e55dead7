//! Random values that favour the edges of their types.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::hash::Hash;
use std::ops::RangeInclusive;
use std::sync::Arc;

use fastrand::Rng;
use flow_runtime::{Decimal, Json};

pub trait Random {
    fn random(rng: &mut Rng) -> Self;
}

pub fn any<T: Random>(rng: &mut Rng) -> T {
    T::random(rng)
}

pub fn within(rng: &mut Rng, range: RangeInclusive<i64>) -> i64 {
    match rng.u8(..6) {
        0 => *range.start(),
        1 => *range.end(),
        _ => rng.i64(range),
    }
}

fn several<T: Random, C: FromIterator<T>>(rng: &mut Rng) -> C {
    (0..rng.u8(..4)).map(|_| any(rng)).collect()
}

macro_rules! integers {
    ($($int:ident),*) => {$(
        impl Random for $int {
            fn random(rng: &mut Rng) -> Self {
                [Self::MIN, Self::MAX, 0, rng.$int(..), rng.$int(..)][rng.usize(..5)]
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, u128, usize);

macro_rules! randoms {
    ($([$($generics:tt)*] $ty:ty => $make:expr;)*) => {$(
        impl<$($generics)*> Random for $ty {
            fn random(rng: &mut Rng) -> Self {
                let make: fn(&mut Rng) -> Self = $make;
                make(rng)
            }
        }
    )*};
}

randoms! {
    [] bool => Rng::bool;
    [] f32 => |rng| [Self::MIN, Self::INFINITY, Self::MIN_POSITIVE, rng.f32()][rng.usize(..4)];
    [] f64 => |rng| [Self::MIN, Self::INFINITY, Self::MIN_POSITIVE, rng.f64()][rng.usize(..4)];
    [] String => |rng| (0..rng.u8(..20)).map(|_| ['a', '\0', '"', 'é', rng.char(..)][rng.usize(..5)]).collect();
    [] Box<str> => |rng| String::random(rng).into();
    [] Arc<str> => |rng| String::random(rng).into();
    [const P: u8, const S: u8] Decimal<P, S> => |rng| {
        let most = 10_i128.pow(P.into()) - 1;
        Self::from_units([most, -most, rng.i128(-most..most)][rng.usize(..3)]).unwrap()
    };
    [T: Random] Option<T> => |rng| (rng.u8(..3) > 0).then(|| any(rng));
    [T: Random] Json<T> => |rng| Self(any(rng));
    [T: Random] Box<T> => |rng| Self::new(any(rng));
    [T: Random] Arc<T> => |rng| Self::new(any(rng));
    [T: Random, const N: usize] [T; N] => |rng| std::array::from_fn(|_| any(rng));
    [T: Random] Vec<T> => several::<T, _>;
    [T: Random] Box<[T]> => several::<T, _>;
    [T: Random] Arc<[T]> => several::<T, _>;
    [T: Random] VecDeque<T> => several::<T, _>;
    [T: Random + Ord] BTreeSet<T> => several::<T, _>;
    [T: Random + Hash + Eq] HashSet<T> => several::<T, _>;
    [K: Random + Ord, V: Random] BTreeMap<K, V> => several::<(K, V), _>;
    [K: Random + Hash + Eq, V: Random] HashMap<K, V> => several::<(K, V), _>;
    [A: Random, B: Random] (A, B) => |rng| (any(rng), any(rng));
    [A: Random, B: Random, C: Random] (A, B, C) => |rng| (any(rng), any(rng), any(rng));
}
