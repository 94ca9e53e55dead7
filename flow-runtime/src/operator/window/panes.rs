//! The open windows of one key.

use std::collections::VecDeque;
use std::mem;
use std::ops::{Index, IndexMut, Range};

use crate::FlowRow;

/// An accumulator with the times that it covers: a tumbling window, a session, or a part of several sliding windows.
#[derive(FlowRow)]
pub(crate) struct Pane<A> {
    pub start: u64,
    pub end: u64,
    pub value: A,
}

impl<A: Default> Pane<A> {
    pub(super) fn empty(Range { start, end }: Range<u64>) -> Self {
        Self { start, end, value: A::default() }
    }
}

/// [`Panes`] as checkpoints and clusters keep them.
#[derive(FlowRow)]
pub(super) struct StoredPanes<A> {
    pub windows: Vec<Pane<A>>,
    pub next_end: u64,
}

/// At least one pane, in the order of their ends. Most rows go to the latest, which takes no allocation.
pub(super) struct Panes<A> {
    pub earlier: VecDeque<Pane<A>>,
    pub latest: Pane<A>,
    /// The end of the window that the key's timer is set for. A session may have grown past it since.
    pub next_end: u64,
}

impl<A> Panes<A> {
    pub(super) fn new(latest: Pane<A>, next_end: u64) -> Self {
        Self { earlier: VecDeque::new(), latest, next_end }
    }

    pub(super) fn len(&self) -> usize {
        self.earlier.len() + 1
    }

    pub(super) fn get(&self, position: usize) -> Option<&Pane<A>> {
        (position < self.len()).then(|| &self[position])
    }

    /// How many panes end before this time.
    #[inline]
    pub(super) fn ending_before(&self, time: u64) -> usize {
        match self.earlier.back() {
            Some(previous) if previous.end >= time => self.earlier.partition_point(|pane| pane.end < time),
            _ => self.earlier.len() + usize::from(self.latest.end < time),
        }
    }

    /// The first `count` panes.
    pub(super) fn first(&self, count: usize) -> [&[Pane<A>]; 3] {
        let ((front, back), mut left) = (self.earlier.as_slices(), count);
        [front, back, std::slice::from_ref(&self.latest)].map(|panes| {
            let taken = &panes[..left.min(panes.len())];
            left -= taken.len();
            taken
        })
    }

    pub(super) fn insert(&mut self, position: usize, pane: Pane<A>) {
        if position == self.len() {
            self.earlier.push_back(mem::replace(&mut self.latest, pane));
        } else {
            self.earlier.insert(position, pane);
        }
    }

    /// Removes a pane, unless it is the only one.
    pub(super) fn remove(&mut self, position: usize) -> Option<Pane<A>> {
        self.earlier
            .remove(position)
            .or_else(|| Some(mem::replace(&mut self.latest, self.earlier.pop_back()?)))
    }

    /// Moves the panes into `stored`, and gives back the room that they had.
    pub(super) fn store(mut self, stored: &mut StoredPanes<A>) -> VecDeque<Pane<A>> {
        stored.windows.extend(self.earlier.drain(..).chain([self.latest]));
        stored.next_end = self.next_end;
        self.earlier
    }

    /// Moves the panes out of `stored`, into `earlier`, which is empty.
    pub(super) fn load(stored: &mut StoredPanes<A>, mut earlier: VecDeque<Pane<A>>) -> Option<Self> {
        let latest = stored.windows.pop()?;
        earlier.extend(stored.windows.drain(..));
        Some(Self { earlier, latest, next_end: stored.next_end })
    }
}

impl<A> Index<usize> for Panes<A> {
    type Output = Pane<A>;

    #[inline]
    fn index(&self, position: usize) -> &Pane<A> {
        self.earlier.get(position).unwrap_or(&self.latest)
    }
}

impl<A> IndexMut<usize> for Panes<A> {
    #[inline]
    fn index_mut(&mut self, position: usize) -> &mut Pane<A> {
        self.earlier.get_mut(position).unwrap_or(&mut self.latest)
    }
}
