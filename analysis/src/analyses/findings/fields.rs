//! Names the type and the fields that a walk uses, where the binary had debug information.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::baseline::Baseline;
use super::details::Fields;
use crate::model::sample::Column;
use crate::query::{Condition, Groups, Query, Task};
use crate::resolve::patterns::Profile;

crate::group_key! {
    struct Typed {
        recording: usize = Recording,
        profile: u64 = Profile,
        /// Its id is the type's size.
        record: Task = Type,
        /// Its id is the field's offset.
        field: Task = Field,
        field_bytes: u64 = FieldSize,
    }
}

/// Reads the samples again. That is left until there is a finding, because it can mean reading much DWARF.
pub(super) fn by_instruction(baseline: &Baseline) -> Groups {
    let [groups] = baseline.scan.run([Query::of::<Typed>().only(Condition::known(Column::Type))]);
    groups
}

/// The costliest struct of one stream of a recording, and all of its fields that the stream uses.
pub(super) fn of_stream(baseline: &Baseline, groups: &Groups, recording: usize, walk: &Profile) -> Option<Fields> {
    let names = baseline.scan.names;
    let stream_of = |profile| baseline.scan.recordings[recording].profile(profile).map(|profile| profile.stream_id);
    let members = groups
        .typed::<Typed>()
        .filter(|(key, _)| key.recording == recording && stream_of(key.profile) == Some(walk.stream_id));
    let by_type = members
        .filter(|(key, _)| key.field.name.is_some())
        .into_group_map_by(|(key, _)| names.text_of(key.record.name));
    let (type_name, members) = by_type.into_iter().max_by_key(|(name, members)| {
        (members.iter().map(|(_, sums)| sums.cost(&baseline.loads)).sum::<u128>(), name.clone())
    })?;
    let mut by_offset: BTreeMap<_, _> = members
        .iter()
        .filter_map(|(key, _)| Some(((key.field.id, names.text(key.field.name?)), key.field_bytes)))
        .collect();
    // A vectorised loop can load a large cold field only to drop it.
    by_offset.retain(|_, bytes| walk.used_bytes.is_none_or(|used| *bytes <= used));
    Some(Fields {
        type_name: type_name?,
        bytes: by_offset.values().copied().fold(0, u64::saturating_add),
        paths: by_offset.into_keys().map(|(_, path)| path).collect(),
    })
    .filter(|fields| !fields.paths.is_empty())
}
