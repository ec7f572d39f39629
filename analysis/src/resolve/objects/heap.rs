//! Names heap blocks by the code that allocated them.

use foldhash::HashMap;

use super::{Caller, List, ObjectId, ObjectKind};
use crate::model::sideband::Sideband;
use crate::recording::Recording;
use crate::resolve::spaces::{SpaceId, Span, Spans};

/// For each space, which call site's block an address was in. `None` marks freed memory.
/// A forked child has notes of its own for the blocks that it inherits.
pub(super) fn blocks(recording: &Recording, list: &mut List) -> Vec<Spans<Option<ObjectId>>> {
    let timeline = recording.timeline();
    let mut spans: HashMap<SpaceId, Vec<Span<Option<ObjectId>>>> = HashMap::default();
    let mut callers: HashMap<(SpaceId, &[u64]), Option<Caller>> = HashMap::default();
    // Each site's object, and how much its sampled blocks hold now.
    let mut sites: HashMap<(SpaceId, Caller), (ObjectId, u64)> = HashMap::default();
    let mut live: HashMap<(SpaceId, u64), (u64, Option<Caller>)> = HashMap::default();
    for note in recording.notes() {
        let (Sideband::Allocate { time, pid, address, .. } | Sideband::Free { time, pid, address }) = *note else {
            continue;
        };
        let space = timeline.tasks.space(pid, time);
        let span = |size, value| Span { range: address..address.saturating_add(size), since: time, value };
        if let Some((size, caller)) = live.remove(&(space, address)) {
            if let Some((_, allocated)) = caller.and_then(|caller| sites.get_mut(&(space, caller))) {
                *allocated = allocated.saturating_sub(size);
            }
            spans.entry(space).or_default().push(span(size, None));
        }
        let Sideband::Allocate { size, ref frames, held, .. } = *note else { continue };
        let calls = frames.iter().map(|frame| frame.wrapping_sub(1));
        let caller = *callers.entry((space, frames)).or_insert_with(|| Caller::find(recording, space, time, calls));
        let object = caller.map(|caller| {
            let name = || timeline.names.intern(&format!("[heap] allocated by {}", caller.describe(timeline)));
            let (id, allocated) =
                sites.entry((space, caller)).or_insert_with(|| (list.add(name(), ObjectKind::Heap, None), 0));
            *allocated = allocated.saturating_add(size);
            list.grow_to(*id, held.max(*allocated));
            *id
        });
        live.insert((space, address), (size, caller));
        spans.entry(space).or_default().push(span(size, object));
    }
    if spans.is_empty() {
        return Vec::new();
    }
    timeline.tasks.spaces().map(|space| Spans::new(spans.remove(&space).unwrap_or_default())).collect()
}
