//! Large collections inside a value, of which a checkpoint writes only what has changed.

/// The field names and list positions that lead from a row to one of its collections.
pub type Path = Vec<String>;

/// A smaller collection is written whole, which costs no more than keeping track of its changes would.
pub const TRACKED_FROM: usize = 64;

/// Where a checkpoint last wrote a collection. A handler can move a collection, and only this tells that it has.
#[derive(Debug)]
pub struct Baseline {
    /// It stands for one writing of one state of one key.
    pub stamp: u64,
    /// Where the collection was in that state's value.
    pub path: Path,
    /// While this is set, the collection appends only its changes to a builder.
    pub is_patch: bool,
}

/// A list column that can record what changes in it.
pub trait Tracked {
    /// How many items it has.
    fn size(&self) -> usize;

    /// Whether its items are the entries of a map, and not the values of a set.
    fn is_map(&self) -> bool;

    /// It is there while all changes since that checkpoint are known.
    fn baseline(&mut self) -> Option<&mut Baseline>;

    /// Forgets the changes so far, and records those that follow.
    fn restart(&mut self, baseline: Baseline);
}

/// Gets each collection that has at least [`TRACKED_FROM`] items.
pub type VisitTracked<'a> = &'a mut dyn FnMut(&mut dyn Tracked, Path);

/// The visitor for one field or item of the value that `visit` is for.
#[inline(always)]
pub fn within(step: impl ToString, visit: VisitTracked<'_>) -> impl FnMut(&mut dyn Tracked, Path) {
    move |collection, mut path| {
        path.insert(0, step.to_string());
        visit(collection, path);
    }
}
