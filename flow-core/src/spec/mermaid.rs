//! The pipeline as a picture.

use super::Spec;

impl Spec {
    /// A Mermaid flowchart of the sources, computations, streams, tables and sinks.
    pub fn to_mermaid(&self) -> String {
        let mut chart = Chart::default();
        for computation in &self.computations {
            let id = &computation.id;
            let mut label = vec![id.clone()];
            if computation.passthrough {
                label.push("passthrough".to_owned());
            }
            let mut detail = |title: &str, names: Vec<&str>| {
                if !names.is_empty() {
                    label.push(format!("{title} {}", names.join(", ")));
                }
            };
            let plain = computation.key.columns.iter().filter(|key| key.expression.is_none());
            detail("by", plain.map(|key| key.column.name.as_str()).collect());
            detail("timers:", computation.timers.iter().map(|timer| timer.id.as_str()).collect());
            detail("visitors:", computation.visitors.iter().map(|visitor| visitor.id.as_str()).collect());
            chart.node("computation", id, &label);
        }
        for (this, computation) in self.computations.iter().enumerate() {
            let id = &computation.id;
            for source in &computation.sources {
                let node = chart.node("source", &format!("{id}/{}", source.id), &[&source.id]);
                chart.edge(node, "-->", None, this);
            }
            for output in &computation.outputs {
                let readers =
                    self.computations.iter().enumerate().filter(|(_, reader)| reader.inputs.contains(output));
                let mut targets: Vec<_> = readers.map(|(index, _)| index).collect();
                for sink in computation.sinks.iter().filter(|sink| sink.inputs.contains(output)) {
                    targets.push(chart.node("sink", &format!("{id}/{}", sink.id), &[&sink.id]));
                }
                if targets.is_empty() {
                    let node = chart.node("stream", output, &[output]);
                    chart.edge(this, "-->", None, node);
                }
                targets.into_iter().for_each(|target| chart.edge(this, "-->", Some(output), target));
            }
            for state in &computation.states {
                let table = state.path.clone().unwrap_or_else(|| format!("{id}/{}", state.name));
                let node = chart.node("table", &table, &[&state.name]);
                chart.edge(this, "<-.->", None, node);
            }
            for joiner in &computation.joiners {
                let node = chart.node("table", &joiner.path, &[&joiner.name]);
                chart.edge(node, "-.->", None, this);
            }
        }
        format!("flowchart LR\n{}{}", chart.nodes, chart.edges)
    }
}

/// Nodes are numbered, since an id of the spec, such as `end`, may be a word of Mermaid's.
#[derive(Default)]
struct Chart {
    identities: Vec<(&'static str, String)>,
    nodes: String,
    edges: String,
}

impl Chart {
    /// The number of a node, which is drawn when first asked for.
    fn node(&mut self, kind: &'static str, name: &str, lines: &[impl AsRef<str>]) -> usize {
        let (open, close) = match kind {
            "computation" => ("[", "]"),
            "table" => ("[(", ")]"),
            _ => ("([", "])"),
        };
        self.identities.iter().position(|known| known.0 == kind && known.1 == name).unwrap_or_else(|| {
            let number = self.identities.len();
            self.identities.push((kind, name.to_owned()));
            let lines: Vec<_> = lines.iter().map(|line| escape(line.as_ref())).collect();
            self.nodes += &format!("    n{number}{open}\"{}\"{close}\n", lines.join("<br>"));
            number
        })
    }

    fn edge(&mut self, from: usize, arrow: &str, label: Option<&str>, to: usize) {
        let label = label.map(|label| format!("|\"{}\"|", escape(label))).unwrap_or_default();
        self.edges += &format!("    n{from} {arrow}{label} n{to}\n");
    }
}

/// Writes as entity codes the characters that Mermaid or HTML could take for markup.
fn escape(text: &str) -> String {
    let escape = |c: char| {
        if c.is_alphanumeric() || " _-/.,:".contains(c) {
            c.to_string()
        } else {
            format!("#{};", u32::from(c))
        }
    };
    text.chars().map(escape).collect()
}
