//! Selects, groups and sums samples. Every report, chart and export gets its numbers from here.
//!
//! A [`Scan`] reads the samples that a [`Filter`] leaves, once, for any number of [`Query`] values. A query groups by
//! columns; a [`Key`] gives columns the names and values that users see, and a [`Breakdown`] is the table of both.

mod breakdown;
mod condition;
mod damage;
mod derive;
mod filter;
mod frequency;
mod group_table;
mod groups;
mod key;
mod late_names;
mod leading;
mod object_use;
mod packed;
mod part;
mod scan;
mod spread;
mod stacks;
mod steps;
mod sums;
mod survey;
pub mod table;
mod tally;
mod typed;
mod worker;

pub use breakdown::{Breakdown, FIGURES, figures};
pub use condition::Condition;
pub use damage::Damage;
pub use filter::{BadTerm, Filter, Term};
pub use groups::{GroupId, Groups, Query};
pub use key::{Key, UnknownKey};
pub use object_use::ObjectUse;
pub use part::{Part, Shape, ValueKind};
pub use scan::Scan;
pub use spread::Spread;
pub use stacks::stack_costs;
pub use steps::{Steps, TooManySteps};
pub use sums::Sums;
pub use typed::{FromColumn, GroupKey, Task};

pub(crate) use derive::LINE_BUCKETS;
pub(crate) use survey::{analyse_code, profile_of, sampled_code, types};
