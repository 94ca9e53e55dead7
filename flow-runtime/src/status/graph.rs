//! The pipeline as an SVG picture, with its figures on it.

use flow_core::spec::{Computation, Spec};

use super::layout::{self, GraphLayout, NODE, Point};
use super::markup::Markup;
use super::view::StatusView;
use crate::engine::Report;
use crate::human::{self, counted};

/// This many characters fit in a node. The whole name is in its tooltip.
const NAME_CHARACTERS: usize = 24;
const LINE_CHARACTERS: usize = 32;

/// Computations and the streams between them.
pub(super) struct GraphPicture {
    nodes: Vec<GraphNode>,
    layout: GraphLayout,
}

enum GraphNode {
    Computation { id: String, key: Vec<String> },
    Stream(String),
}

/// What is written in a node.
struct NodeLabel<'a> {
    class: &'static str,
    name: &'a str,
    lines: [String; 2],
}

impl GraphPicture {
    pub(super) fn new(spec: &Spec) -> Self {
        let computation = |computation: &Computation| {
            let plain = computation.key.columns.iter().filter(|key| key.expression.is_none());
            GraphNode::Computation {
                id: computation.id.clone(),
                key: plain.map(|key| key.column.name.clone()).collect(),
            }
        };
        let mut nodes: Vec<_> = spec.computations.iter().map(computation).collect();
        let mut edges = Vec::new();
        for (producer, computation) in spec.computations.iter().enumerate() {
            for stream in &computation.outputs {
                let node = nodes.len();
                nodes.push(GraphNode::Stream(stream.clone()));
                edges.push((producer, node));
                let readers =
                    spec.computations.iter().enumerate().filter(|(_, it)| it.inputs.contains(stream));
                edges.extend(readers.map(|(reader, _)| (node, reader)));
            }
        }
        Self { layout: layout::lay_out(nodes.len(), &edges), nodes }
    }

    pub(super) fn draw(&self, view: &StatusView) -> Markup {
        let Point { x: width, y: height } = self.layout.size;
        let edges = self.layout.edges.iter().map(|points| edge(points));
        let labels = self.nodes.iter().map(|node| match node {
            GraphNode::Computation { id, key } => {
                source_label(id, view).unwrap_or_else(|| keyed_label(id, key, view))
            }
            GraphNode::Stream(name) => stream_label(name, view),
        });
        let nodes = labels.zip(&self.layout.nodes).map(|(label, &corner)| label.draw(corner));
        let frame = format!("-2 -2 {} {}", width + 4, height + 4);
        Markup::element(
            "svg",
            &[
                ("viewBox", &frame),
                ("width", &(width + 4)),
                ("role", &"img"),
                ("aria-label", &"The pipeline"),
            ],
            edges.chain(nodes).collect::<Markup>(),
        )
    }
}

fn source_label<'a>(id: &'a str, StatusView { report, rates, .. }: &StatusView) -> Option<NodeLabel<'a>> {
    let index = report.inputs.iter().position(|input| input.computation == id)?;
    let input = &report.inputs[index];
    let holds_time = report.holding_back.as_ref().is_some_and(|holder| holder.input == input.name);
    let (class, remark) = match () {
        () if input.status.is_some() => ("computation trouble", "retrying".to_owned()),
        () if holds_time => ("computation holder", "holds time back".to_owned()),
        () => ("computation", counted(input.partitions as u64, "partition")),
    };
    let rate = rates.of(report, |report| Some(report.inputs.get(index)?.rows));
    Some(NodeLabel { class, name: id, lines: [format!("reads {rate}"), remark] })
}

fn keyed_label<'a>(id: &'a str, key: &[String], view: &StatusView) -> NodeLabel<'a> {
    let grouping = if key.is_empty() { String::new() } else { format!("by {}", key.join(", ")) };
    let held = view.report.computations.iter().find(|computation| computation.id == id);
    let held = held.map(|it| format!("{}, {}", counted(it.keys, "key"), counted(it.timers, "timer")));
    NodeLabel { class: "computation", name: id, lines: [grouping, held.unwrap_or_default()] }
}

fn stream_label<'a>(name: &'a str, StatusView { report, rates, .. }: &StatusView) -> NodeLabel<'a> {
    let index = report.streams.iter().position(|stream| stream.name == name);
    let stream = index.map(|index| &report.streams[index]);
    let mut flow = rates.of(report, |report: &Report| Some(report.streams.get(index?)?.rows));
    if let Some(late) = stream.and_then(|stream| stream.late.as_ref()) {
        flow += &format!(", {} late", human::count(late.rows));
    }
    let watermark = match stream.map_or(0, |stream| stream.watermark) {
        0 => "no watermark yet".to_owned(),
        watermark => human::watermark(watermark),
    };
    NodeLabel { class: "stream", name, lines: [flow, watermark] }
}

impl NodeLabel<'_> {
    fn draw(&self, Point { x, y }: Point) -> Markup {
        let line = |class: &str, y: usize, text: &str, limit| {
            Markup::element(
                "text",
                &[("class", &class), ("x", &(NODE.x / 2)), ("y", &y)],
                shorten(text, limit),
            )
        };
        let [first, second] = &self.lines;
        Markup::element(
            "g",
            &[("class", &self.class), ("transform", &format!("translate({x} {y})"))],
            [
                Markup::tag("title", self.name),
                Markup::element("rect", &[("width", &NODE.x), ("height", &NODE.y), ("rx", &8)], ""),
                line("name", 22, self.name, NAME_CHARACTERS),
                line("figure", 40, first, LINE_CHARACTERS),
                line("figure", 56, second, LINE_CHARACTERS),
            ],
        )
    }
}

fn edge(points: &[Point]) -> Markup {
    let curve = |pair: &[Point]| {
        let (from, to, bend) = (pair[0], pair[1], pair[0].y.midpoint(pair[1].y));
        format!(" C{} {bend} {} {bend} {} {}", from.x, to.x, to.x, to.y)
    };
    let (start, end) = (points[0], points[points.len() - 1]);
    let line = format!("M{} {}{}", start.x, start.y, points.windows(2).map(curve).collect::<String>());
    let back = if end.y > start.y { -7 } else { 7 };
    let head = format!("M{} {} l-4 {back} h8 z", end.x, end.y);
    [("edge", line), ("arrow", head)]
        .map(|(class, path)| Markup::element("path", &[("class", &class), ("d", &path)], ""))
        .into()
}

fn shorten(text: &str, limit: usize) -> String {
    match text.chars().nth(limit) {
        Some(_) => text.chars().take(limit - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}
