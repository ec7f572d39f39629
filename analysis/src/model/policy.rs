//! Memory policies, as `set_mempolicy` and `mbind` set them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::model::id_list;
use crate::model::ids::NodeId;

/// How a policy chooses a node for a new page. The names are those of `/proc/PID/numa_maps`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum PolicyMode {
    /// `MPOL_DEFAULT`: the node of the thread that touches the page first.
    Default,
    /// `MPOL_LOCAL`: the same, but NUMA balancing does not move the page later.
    Local,
    /// `MPOL_BIND`
    Bind,
    /// `MPOL_PREFERRED`
    Prefer,
    /// `MPOL_PREFERRED_MANY`
    #[strum(serialize = "prefer (many)")]
    PreferMany,
    /// `MPOL_INTERLEAVE`
    Interleave,
    /// `MPOL_WEIGHTED_INTERLEAVE`
    #[strum(serialize = "weighted interleave")]
    WeightedInterleave,
    /// One of a newer kernel.
    #[strum(default)]
    Other(String),
}

/// It is written and stored as the kernel writes it: `default`, `bind:1`, `interleave=static:0-1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct MemoryPolicy {
    /// How it chooses.
    pub mode: PolicyMode,
    /// Such as `static` or `balancing`.
    pub flags: Option<String>,
    /// The nodes that it chooses from.
    pub nodes: Vec<NodeId>,
}

/// A policy whose nodes are not a list of ids.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a memory policy")]
pub struct BadPolicy(String);

impl MemoryPolicy {
    /// Whether a page goes to the node of the thread that touches it first.
    pub fn is_first_touch(&self) -> bool {
        matches!(self.mode, PolicyMode::Default | PolicyMode::Local)
    }

    /// Whether it deals pages out among its nodes.
    pub fn is_interleaved(&self) -> bool {
        matches!(self.mode, PolicyMode::Interleave | PolicyMode::WeightedInterleave)
    }
}

impl FromStr for MemoryPolicy {
    type Err = BadPolicy;

    fn from_str(text: &str) -> Result<Self, BadPolicy> {
        let (head, nodes) = text.split_once(':').unwrap_or((text, ""));
        let (mode, flags) = head.split_once('=').map_or((head, None), |(mode, flags)| (mode, Some(flags.to_owned())));
        let nodes = id_list::parse(nodes).map_err(|_| BadPolicy(text.to_owned()))?;
        let mode = mode.parse().unwrap_or_else(|_| PolicyMode::Other(mode.to_owned()));
        Ok(Self { mode, flags, nodes: nodes.into_iter().map(NodeId).collect() })
    }
}

impl fmt::Display for MemoryPolicy {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.mode)?;
        if let Some(flags) = &self.flags {
            write!(out, "={flags}")?;
        }
        if !self.nodes.is_empty() {
            write!(out, ":{}", id_list::format(self.nodes.iter().copied()))?;
        }
        Ok(())
    }
}

impl TryFrom<String> for MemoryPolicy {
    type Error = BadPolicy;

    fn try_from(text: String) -> Result<Self, BadPolicy> {
        text.parse()
    }
}

impl From<MemoryPolicy> for String {
    fn from(policy: MemoryPolicy) -> Self {
        policy.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_is_written_as_it_was_read() {
        let texts = ["default", "bind=static|balancing:1", "prefer (many):0-2", "weighted interleave:0,8", "newer:3"];
        let policies = texts.map(|text| text.parse::<MemoryPolicy>().unwrap());
        assert_eq!(policies.each_ref().map(MemoryPolicy::to_string), texts);
        assert_eq!(policies.each_ref().map(MemoryPolicy::is_first_touch), [true, false, false, false, false]);
        assert_eq!(policies.each_ref().map(MemoryPolicy::is_interleaved), [false, false, false, true, false]);
    }
}
