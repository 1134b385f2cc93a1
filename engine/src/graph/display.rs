//! A graph as text and as Graphviz.

use std::fmt::{self, Write};

use super::{Edge, Graph, Node, NodeKind};

impl Node {
    /// What there is to say of it beyond its name.
    fn details(&self) -> Option<String> {
        match &self.kind {
            NodeKind::Source { partitions: 1, .. } => Some("1 partition".into()),
            NodeKind::Source { partitions, .. } => Some(format!("{partitions} partitions")),
            NodeKind::Stage { shape } => Some(shape.clone()),
            NodeKind::Broadcast { on_arrival: true } => Some("on arrival".into()),
            NodeKind::Broadcast { on_arrival: false } => Some("by time".into()),
            NodeKind::Step | NodeKind::Assigner { .. } | NodeKind::Late => None,
        }
    }
}

impl Edge {
    /// How records change threads here, if they do.
    fn details(&self) -> Option<&'static str> {
        self.exchange.as_ref().map(|needs| if needs.is_gathered { "gathered" } else { "by key" })
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for node in &self.nodes {
            f.write_str(&node.name)?;
            for (index, edge) in node.inputs.iter().enumerate() {
                f.write_str(if index == 0 { " <- " } else { ", " })?;
                f.write_str(&self.nodes[edge.from].name)?;
                edge.details().map_or(Ok(()), |details| write!(f, " ({details})"))?;
            }
            node.details().map_or(Ok(()), |details| write!(f, ": {details}"))?;
            f.write_char('\n')?;
        }
        Ok(())
    }
}

/// `text` as a label of the DOT language, which gives a meaning to backslashes and to `&`.
fn quoted(text: &str) -> String {
    let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{}\"", text.replace('\n', r"\n"))
}

impl Graph {
    /// The graph in Graphviz's DOT language. An edge that crosses threads is bold.
    pub fn to_dot(&self) -> String {
        let mut dot = String::from("digraph job {\n  node [shape=box];\n");
        for (index, node) in self.nodes.iter().enumerate() {
            let details = node.details().map(|details| format!("\n{details}"));
            let label = quoted(&(node.name.clone() + &details.unwrap_or_default()));
            dot += &format!("  {index} [label={label}];\n");
            for edge in &node.inputs {
                let style = edge.details().map(|it| format!(" [label={}, style=bold]", quoted(it)));
                dot += &format!("  {} -> {index}{};\n", edge.from, style.unwrap_or_default());
            }
        }
        dot + "}\n"
    }
}
