//! Places a directed graph in rows, from the top down.
//!
//! Cycles are broken by a depth-first walk. A node then goes one row below its lowest parent, an edge gets a
//! narrow cell of its own in each row that it passes, and each row is ordered by where its parents are.

/// The size of a node, in the units of the picture.
pub(super) const NODE: Point = Point { x: 216, y: 68 };
const GAP: Point = Point { x: 24, y: 32 };
const EDGE_WIDTH: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Point {
    pub x: usize,
    pub y: usize,
}

pub(super) struct GraphLayout {
    pub size: Point,
    /// The top left corner of each node.
    pub nodes: Vec<Point>,
    /// The points that each edge passes, from its start to its end.
    pub edges: Vec<Vec<Point>>,
}

/// The room that a node takes in a row, or an edge that passes that row.
#[derive(Default)]
struct LayoutCell {
    row: usize,
    width: usize,
    parents: Vec<usize>,
    left: usize,
}

impl LayoutCell {
    fn middle(&self) -> usize {
        self.left + self.width / 2
    }

    fn top(&self) -> usize {
        self.row * (NODE.y + GAP.y)
    }
}

pub(super) fn lay_out(nodes: usize, edges: &[(usize, usize)]) -> GraphLayout {
    let mut cells: Vec<_> = rows(nodes, edges)
        .into_iter()
        .map(|row| LayoutCell { row, width: NODE.x, ..LayoutCell::default() })
        .collect();
    let chains: Vec<_> = edges.iter().map(|&edge| chain(&mut cells, edge)).collect();
    let size = spread(&mut cells);
    let route = |(chain, &(from, _)): (&Vec<usize>, &(usize, usize))| {
        let rises = chain[0] != from;
        // An edge that rises keeps to the side, clear of the one that may fall between the same nodes.
        let ends = |cell: &LayoutCell| {
            let x = cell.middle() + if rises { cell.width / 4 } else { 0 };
            [Point { x, y: cell.top() }, Point { x, y: cell.top() + NODE.y }]
        };
        let points: Vec<_> = chain.iter().flat_map(|&cell| ends(&cells[cell])).collect();
        let mut points = points[1..points.len() - 1].to_vec();
        if rises {
            points.reverse();
        }
        points
    };
    GraphLayout {
        size,
        nodes: cells[..nodes].iter().map(|cell| Point { x: cell.left, y: cell.top() }).collect(),
        edges: chains.iter().zip(edges).map(route).collect(),
    }
}

fn rows(nodes: usize, edges: &[(usize, usize)]) -> Vec<usize> {
    let mut children = vec![Vec::new(); nodes];
    let mut is_root = vec![true; nodes];
    for &(from, to) in edges {
        children[from].push(to);
        is_root[to] = false;
    }
    let (mut seen, mut finished) = (vec![false; nodes], Vec::new());
    for start in (0..nodes).filter(|&node| is_root[node]).chain(0..nodes) {
        let mut path = Vec::new();
        path.extend((!std::mem::replace(&mut seen[start], true)).then_some(start));
        while let Some(&node) = path.last() {
            match children[node].iter().find(|&&child| !seen[child]) {
                Some(&child) => {
                    seen[child] = true;
                    path.push(child);
                }
                None => finished.extend(path.pop()),
            }
        }
    }
    // In reverse order of finishing, only an edge that closes a cycle leads to a node that is already placed.
    let (mut rows, mut placed) = (vec![0; nodes], vec![false; nodes]);
    for &node in finished.iter().rev() {
        placed[node] = true;
        for &child in children[node].iter().filter(|&&child| !placed[child]) {
            rows[child] = rows[child].max(rows[node] + 1);
        }
    }
    rows
}

/// The cells of an edge from the top down, with a new cell for each row between its ends.
fn chain(cells: &mut Vec<LayoutCell>, (from, to): (usize, usize)) -> Vec<usize> {
    let (upper, lower) = if cells[from].row < cells[to].row { (from, to) } else { (to, from) };
    let mut chain = vec![upper];
    for row in cells[upper].row + 1..cells[lower].row {
        chain.push(cells.len());
        cells.push(LayoutCell { row, width: EDGE_WIDTH, ..LayoutCell::default() });
    }
    chain.push(lower);
    chain.windows(2).for_each(|pair| cells[pair[1]].parents.push(pair[0]));
    chain
}

/// Centres each row, and gives the size of the whole.
fn spread(cells: &mut [LayoutCell]) -> Point {
    let mut rows = vec![Vec::new(); cells.iter().map(|cell| cell.row + 1).max().unwrap_or(0)];
    cells.iter().enumerate().for_each(|(index, cell)| rows[cell.row].push(index));
    let width = |row: &Vec<usize>| row.iter().map(|&cell| cells[cell].width + GAP.x).sum::<usize>() - GAP.x;
    let widths: Vec<_> = rows.iter().map(width).collect();
    let widest = widths.iter().copied().max().unwrap_or(0);
    for (row, width) in rows.iter_mut().zip(widths) {
        row.sort_by_key(|&cell| {
            let parents = &cells[cell].parents;
            parents.iter().map(|&parent| cells[parent].middle()).sum::<usize>() / parents.len().max(1)
        });
        let mut left = (widest - width) / 2;
        for &cell in row.iter() {
            cells[cell].left = left;
            left += cells[cell].width + GAP.x;
        }
    }
    Point { x: widest, y: (rows.len() * (NODE.y + GAP.y)).saturating_sub(GAP.y) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn in_any_graph_nodes_keep_apart_and_edges_join_their_own() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let count = random.usize(2..10);
            let pairs = std::iter::repeat_with(|| (random.usize(..count), random.usize(..count)));
            let edges: Vec<_> = pairs.take(count * 2).filter(|(from, to)| from != to).collect();
            let layout = lay_out(count, &edges);
            let touches = |node: usize, point: &Point| {
                let corner = layout.nodes[node];
                (corner.x..=corner.x + NODE.x).contains(&point.x)
                    && [corner.y, corner.y + NODE.y].contains(&point.y)
            };
            for (index, node) in layout.nodes.iter().enumerate() {
                assert!(node.x + NODE.x <= layout.size.x && node.y + NODE.y <= layout.size.y, "{edges:?}");
                let apart = |other: &Point| other.y != node.y || other.x.abs_diff(node.x) > NODE.x;
                assert!(layout.nodes[..index].iter().all(apart), "{edges:?}");
            }
            for (&(from, to), points) in edges.iter().zip(&layout.edges) {
                let [first, between @ .., last] = &points[..] else { panic!("{edges:?}") };
                assert!(touches(from, first) && touches(to, last), "{edges:?}");
                assert!(
                    between.iter().all(|point| (0..count).all(|node| !touches(node, point))),
                    "{edges:?}"
                );
            }
        }
    }
}
