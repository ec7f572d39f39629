//! The columns that say whose a sample was and where its data lay, at the time it was taken.

use itertools::izip;

use crate::model::ids::{LINE_BYTES, VirtAddr};
use crate::model::memo::SPREAD;
use crate::model::name::Name;
use crate::model::sample::{Access, Batch, Column, Op, from_id, to_id};
use crate::model::sideband::FileId;
use crate::model::vector;
use crate::recording::Recording;
use crate::resolve::spaces::{Mapping, MappingId, Questions, SpaceId, Spaces};

/// How many values [`Column::LineBucket`] takes.
pub(crate) const LINE_BUCKETS: u64 = 1 << 10;

/// The columns that this file computes.
#[derive(Clone, Copy, PartialEq)]
pub enum OfPlace {
    Space,
    Process,
    Thread,
    Command,
    Mapping,
    MappingName,
    MappingStart,
    MappingEnd,
    Object,
    Owner,
    OwnedLine,
    LineBucket,
}

pub fn compute(recording: &Recording, column: OfPlace, batch: &Batch, out: &mut Vec<u64>) {
    /// Fills `out` from some columns of each row.
    macro_rules! each {
        (|$($value:ident: $input:ident),+| $result:expr) => {{
            out.resize(batch.len, 0);
            for (slot, $(&$value),+) in izip!(out, $(&batch[Column::$input]),+) {
                *slot = $result;
            }
        }};
    }
    let spaces = recording.spaces();
    let tasks = &spaces.tasks;
    let id = |value: u64| (value as u32).wrapping_sub(1);
    let mapping = |value: u64| to_id(value).map(|id| spaces.mapping(MappingId(id)));
    match column {
        OfPlace::Space => questions(batch, [Column::Pid], Column::Time)
            .answer(out, |[pid], _, time, window| tasks.space_within(id(pid), time, window).0.into()),
        OfPlace::Process => {
            each!(|pid: Pid, space: Space| pid << 32 | Name::to_column(tasks.process_name(SpaceId(space as u32))))
        }
        OfPlace::Thread | OfPlace::Command => {
            questions(batch, [Column::Pid, Column::Tid], Column::Time).answer(out, |[pid, tid], _, time, window| {
                let (then, last) = tasks.names_within(id(pid), id(tid), time, window);
                if column == OfPlace::Thread { tid << 32 | Name::to_column(last) } else { Name::to_column(then) }
            });
        }
        OfPlace::Mapping => find_mappings(spaces, questions(batch, [Column::Space], Column::Address), out),
        OfPlace::MappingName => {
            let kernel = spaces.names.intern(FileId::KERNEL);
            each!(|id: Mapping, address: Address| {
                Name::to_column(
                    mapping(id).map(|mapping| mapping.name).or(VirtAddr(address).is_kernel().then_some(kernel)),
                )
            });
        }
        OfPlace::MappingStart => each!(|id: Mapping| mapping(id).map_or(0, |mapping| mapping.range.start)),
        OfPlace::MappingEnd => each!(|id: Mapping| mapping(id).map_or(0, |mapping| mapping.range.end)),
        OfPlace::Object => {
            let (objects, names) = (recording.objects(), (spaces, recording.symbols()));
            let questions = questions(batch, [Column::Space, Column::Mapping], Column::Address);
            questions.answer(out, |[space, id], address, time, window| {
                let place = (SpaceId(space as u32), to_id(id).map(MappingId));
                objects.within(names, place, address, time, window).unwrap_or(0)
            });
            if objects.depend_on_instruction() {
                for (object, &space, &ip) in izip!(out, &batch[Column::Space], &batch[Column::Ip]) {
                    *object = objects.used_by(SpaceId(space as u32), ip, *object);
                }
            }
        }
        OfPlace::Owner => {
            each!(|pid: Pid, space: Space, id: Mapping, address: Address| owner(pid, space, mapping(id), address))
        }
        OfPlace::OwnedLine => each!(|id: Mapping, address: Address| owned_line(mapping(id), address)),
        OfPlace::LineBucket => {
            // Without snoops, any access may be the contended one.
            let is_blind = !recording.header.source.tells_snoop();
            let may_be_contended =
                move |access| (Access::SNOOP.of(access) != 0) | is_blind & (Access::OP.of(access) <= Op::Atomic as u64);
            vector::map_into(&batch[Column::Access], out, |access| may_be_contended(access).into());
            for (row, bucket) in out.iter_mut().enumerate().filter(|(_, bucket)| **bucket != 0) {
                let [pid, space, id, address] =
                    [Column::Pid, Column::Space, Column::Mapping, Column::Address].map(|column| batch[column][row]);
                let line =
                    owner(pid, space, mapping(id), address).wrapping_mul(SPREAD) ^ owned_line(mapping(id), address);
                *bucket = line.wrapping_mul(SPREAD) >> (u64::BITS - LINE_BUCKETS.ilog2());
            }
        }
    }
}

/// Values of [`Column::Offset`].
pub fn offsets(recording: &Recording, batch: &Batch, step: u64, out: &mut Vec<u64>) {
    let (objects, resolvers) = (recording.objects(), (recording.spaces(), recording.symbols()));
    // Each answer is the object's origin plus 1.
    questions(batch, [Column::Space, Column::Mapping], Column::Address).answer(
        out,
        |[space, id], address, time, window| {
            let found =
                objects.find(resolvers, (SpaceId(space as u32), to_id(id).map(MappingId)), address, time, window);
            found.map_or(0, |found| found.origin.wrapping_add(1))
        },
    );
    let [addresses, accesses, ids] = [Column::Address, Column::Access, Column::Object].map(|column| &batch[column]);
    for (value, &address, &access, &object) in izip!(out, addresses, accesses, ids) {
        let offset = address.wrapping_sub(value.wrapping_sub(1));
        let is_known = *value != 0 && !Access(access).is_base_only() && objects.has_origin(object);
        *value = if is_known { (offset - offset % step).wrapping_add(1) } else { 0 };
    }
}

/// A look-up that takes no address can be given any column for it.
pub fn questions<const KEYS: usize>(batch: &Batch, keys: [Column; KEYS], address: Column) -> Questions<'_, KEYS> {
    Questions { keys: keys.map(|key| &*batch[key]), addresses: &batch[address], times: &batch[Column::Time] }
}

/// Values of [`Column::Mapping`]. The key is the space.
pub fn find_mappings(spaces: &Spaces, questions: Questions<1>, out: &mut Vec<u64>) {
    questions.answer(out, |[space], address, time, window| {
        let is_address = window.bounds_up_to(&[1], address) == 1;
        let found = is_address.then(|| spaces.mapping_within(SpaceId(space as u32), address, time, window));
        from_id(found.flatten().map(|id| id.0))
    });
}

/// The two highest bits say which kind of owner the rest numbers.
#[inline]
fn owner(pid: u64, space: u64, mapping: Option<&Mapping>, address: u64) -> u64 {
    match mapping.and_then(|mapping| mapping.shared) {
        _ if VirtAddr(address).is_kernel() => 1 << 62,
        Some(shared) => 2 << 62 | u64::from(shared),
        // Processes that the side-band records do not mention have one space, but not one memory.
        None if space == u64::from(SpaceId::UNKNOWN.0) => 3 << 62 | pid,
        None => space,
    }
}

#[inline]
fn owned_line(mapping: Option<&Mapping>, address: u64) -> u64 {
    let shared = mapping.filter(|mapping| mapping.shared.is_some());
    let within =
        shared.map_or(address, |mapping| address.wrapping_sub(mapping.range.start).wrapping_add(mapping.offset));
    if address == 0 { 0 } else { within / LINE_BYTES + 1 }
}
