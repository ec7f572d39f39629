//! Finds the loop around a scattered store that is in a function of its own, as in a `memcpy` of one element.
//!
//! The code does not show that loop. But its instructions are sampled in turn with the store, and no others are.

use itertools::Itertools;

use super::shape::{Stream, StreamMember};

/// Such a store is looked for among those with one part in this many of all samples.
const LEAST_SHARE_OF_ALL: usize = 20;
/// With less of its loop's time than this, it does not keep the store queue full.
const LEAST_SHARE_OF_LOOP: f64 = 0.25;
/// The usual length of an x86-64 instruction.
const INSTRUCTION_BYTES: u64 = 4;

/// Makes one loop of each such store and the instructions around it. `order` has the stream of each sample, by thread and time.
pub fn join(streams: &mut [Stream], members: &mut [StreamMember], order: &[usize]) {
    let is_called_store = |stream: &Stream| {
        stream.in_loop.is_none()
            && stream.only_stores()
            && stream.is_mostly_uncached()
            && !stream.follows_a_sweep()
            && LEAST_SHARE_OF_ALL * stream.samples.len() >= order.len()
    };
    for store in streams.iter().positions(is_called_store).collect_vec() {
        let followers = order.iter().tuple_windows().filter(|&(&one, _)| one == store).map(|(_, &next)| next).counts();
        // Within the loop, any sample follows one at the store as often as the store has of the loop's time.
        let following = |of: usize| followers.get(&of).map_or(0.0, |&it| it as f64 / streams[of].samples.len() as f64);
        let (share, head) = (following(store), Some(streams[store].anchor));
        if share < LEAST_SHARE_OF_LOOP {
            continue;
        }
        let joined = members.iter_mut().filter(|member| following(member.stream) >= share / 2.0).collect_vec();
        streams[store].calling_turn_instructions = Some(turn_instructions(&joined));
        for member in joined {
            (member.in_loop, streams[member.stream].in_loop) = (head, head);
        }
    }
}

/// The code between a loop's sampled instructions has run too. Outside loops, only those that were sampled count.
fn turn_instructions(members: &[&mut StreamMember]) -> u64 {
    let by_loop = members.iter().map(|member| (member.in_loop, member.location.offset)).into_group_map();
    let count = |(in_loop, offsets): (Option<_>, Vec<u64>)| match in_loop.and(offsets.iter().minmax().into_option()) {
        Some((first, last)) => 1 + (last - first) / INSTRUCTION_BYTES,
        None => offsets.len() as u64,
    };
    by_loop.into_iter().map(count).sum()
}
