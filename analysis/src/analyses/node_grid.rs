//! The summary's node matrix alone, for those who need nothing else of it.

use super::summary::{LevelRow, NodeMatrix, nodes};
use crate::model::ids::NodeId;
use crate::query::Scan;

crate::group_key! {
    struct ByHome { home: Option<NodeId> = Home }
}

/// Loads by the CPU's node, against the page's node and against the level.
#[non_exhaustive]
pub struct NodeGrid {
    /// By the page's node.
    pub matrix: NodeMatrix,
    /// By level. Empty if no sample names one.
    pub levels: Vec<LevelRow>,
    /// There are loads, and the page's node is unknown for all of them.
    pub lacks_homes: bool,
}

impl NodeGrid {
    /// Reads the samples once.
    pub fn new(scan: &Scan) -> Self {
        let [groups] = scan.run([nodes::query(scan)]);
        Self {
            matrix: NodeMatrix::new(scan, &groups),
            levels: nodes::levels(&groups),
            lacks_homes: !groups.is_empty() && groups.typed::<ByHome>().all(|(key, _)| key.home.is_none()),
        }
    }
}
