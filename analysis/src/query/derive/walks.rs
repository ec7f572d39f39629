//! The columns that say how a sample's instruction walks its data, and whether it waited for it.

use itertools::izip;

use crate::model::memo::SPREAD;
use crate::model::sample::{Access, Batch, Column, Op, Reach, Wait, from_id, to_id};
use crate::model::vector::map_into;
use crate::recording::Recording;
use crate::resolve::footprint::{ArrayBase, DataSample, DataTarget};
use crate::resolve::patterns::Profile;
use crate::resolve::spaces::{MappingId, SpaceId};

/// What [`data_sample`] reads.
pub const DATA_SAMPLE_COLUMNS: [Column; 7] =
    [Column::Space, Column::Ip, Column::Access, Column::Address, Column::Mapping, Column::Owner, Column::OwnedLine];

/// A row of a timer's batch, if its instruction touches memory.
pub fn data_sample<'a>(recording: &'a Recording, batch: &Batch, row: usize) -> Option<DataSample<'a>> {
    let [space, ip, access, address, mapping, owner, line] = DATA_SAMPLE_COLUMNS.map(|column| batch[column][row]);
    let access = Some(Access(access)).filter(|it| matches!(it.op(), Some(Op::Load | Op::Store | Op::Atomic)))?;
    let target = if address == 0 {
        DataTarget::Unknown
    } else if access.is_base_only() {
        base(recording, batch, row).map_or(DataTarget::Unknown, |base| DataTarget::Array(base.size()))
    } else {
        DataTarget::Line { owner, line, mapping: to_id(mapping).map(|id| recording.spaces().mapping(MappingId(id))) }
    };
    Some(DataSample { instruction: (space, ip), target })
}

fn base<'a>(recording: &'a Recording, batch: &Batch, row: usize) -> Option<ArrayBase<'a>> {
    Some(ArrayBase {
        spaces: recording.spaces(),
        symbols: recording.symbols(),
        space: SpaceId(batch[Column::Space][row] as u32),
        time: batch[Column::Time][row],
        address: batch[Column::Address][row],
        mapping: MappingId(to_id(batch[Column::Mapping][row])?),
    })
}

/// Moves each address that is only an array's base into the array, and gives it the array's mapping.
pub fn correct_bases(recording: &Recording, batch: &mut Batch) {
    for row in 0..batch.len {
        if Access(batch[Column::Access][row]).is_base_only()
            && let Some(base) = base(recording, batch, row)
        {
            let (address, mapping) = base.corrected().unzip();
            batch[Column::Address][row] = address.unwrap_or(0);
            batch[Column::Mapping][row] = from_id(mapping.map(|id| id.0));
        }
    }
}

/// [`Column::Reach`] for the timer.
pub fn estimated_reaches(recording: &Recording, batch: &Batch, out: &mut Vec<u64>) {
    let reach = |row| Some(recording.footprint.get()?.reach(&data_sample(recording, batch, row)?));
    out.clear();
    out.extend((0..batch.len).map(|row| reach(row).map_or(0, |reach| reach as u64)));
}

/// A column that is a figure of each sample's profile. `known` holds the figures by profile, from one batch to the next.
pub fn of_profiles(
    recording: &Recording,
    batch: &Batch,
    known: &mut Vec<u64>,
    out: &mut Vec<u64>,
    figure: fn(&Profile) -> Option<u64>,
) {
    if known.is_empty() {
        let profiles = (1..).map_while(|id| recording.profile(id));
        known.extend([0].into_iter().chain(profiles.map(|profile| figure(profile).unwrap_or(0))));
    }
    map_into(&batch[Column::Profile], out, |id| known.get(id as usize).copied().unwrap_or(0));
}

/// [`Column::Wait`] for the timer.
pub fn estimated_waits(recording: &Recording, batch: &Batch, out: &mut Vec<u64>) {
    let unknown = Profile::default();
    let rows = izip!(&batch[Column::Access], &batch[Column::Reach], &batch[Column::Profile], &batch[Column::Time]);
    out.clear();
    out.extend(rows.map(|(&access, &reach, &profile, &time)| {
        let lot = (time.wrapping_mul(SPREAD) >> 32) as f64 / (1_u64 << 32) as f64;
        recording.profile(profile).unwrap_or(&unknown).wait(Access(access), Reach::from_repr(reach), lot) as u64
    }));
}

/// [`Column::Wait`] where the processor says who served each access.
pub fn measured_waits(batch: &Batch, out: &mut Vec<u64>) {
    const _: () = assert!(
        Wait::No as u64 == Reach::Cached as u64
            && Wait::Maybe as u64 == Reach::Unclear as u64
            && Wait::Yes as u64 == Reach::Memory as u64
    );
    map_into(&batch[Column::Reach], out, |reach| reach);
}
