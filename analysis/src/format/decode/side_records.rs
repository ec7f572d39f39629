//! Turns the records that are not samples into side-band records.

use super::record::{self, RecordHeader};
use super::{EventFormat, bits};
use crate::format::bytes::{Bytes, c_string, hex};
use crate::model::ids::Nanos;
use crate::model::sideband::{FileId, MmapRecord, Origin, Protection, Sideband};

/// One bit with three meanings: a data mapping, an exec, and a fork that perf made up for an existing thread.
const MISC_FLAG: u16 = 1 << 13;
const MISC_BUILD_ID: u16 = 1 << 14;
/// perf counts the samples that its own `--filter` rejected in a record of lost samples with this bit.
const MISC_LOST_SAMPLES_BPF: u16 = 1 << 15;
const MISC_MODE: u16 = 7;
const MISC_GUEST_KERNEL: u16 = 4;
const MISC_GUEST_USER: u16 = 5;
const MODES_OF_GUESTS: [u16; 2] = [MISC_GUEST_KERNEL, MISC_GUEST_USER];
const MAP_SHARED: u32 = 1;

/// The time in the sample fields that close a record.
fn closing_time(record: &[u8], format: &EventFormat) -> Option<Nanos> {
    let words = 1 + format.count(bits::ID | bits::STREAM_ID | bits::CPU | bits::IDENTIFIER) as usize;
    let start = record.len().checked_sub(8 * words).filter(|_| format.sample_id_all && format.has(bits::TIME))?;
    Bytes(&record[start..]).u64()
}

pub fn sideband(record: &[u8], format: &EventFormat) -> Option<Sideband> {
    let (header, mut body) = RecordHeader::split(record)?;
    let time = closing_time(record, format).unwrap_or(0);
    let is_flagged = header.misc & MISC_FLAG != 0;
    Some(match header.kind {
        record::MMAP | record::MMAP2 if !MODES_OF_GUESTS.contains(&(header.misc & MISC_MODE)) => {
            Sideband::Mmap(map(header, body, time)?)
        }
        record::COMM => {
            Sideband::Comm { time, pid: body.u32()?, tid: body.u32()?, name: c_string(body.0), exec: is_flagged }
        }
        record::FORK | record::EXIT if !is_flagged => {
            let (pid, parent_pid, tid, parent_tid) = (body.u32()?, body.u32()?, body.u32()?, body.u32()?);
            match (header.kind, time.max(body.u64()?)) {
                (record::EXIT, time) => Sideband::Exit { time, pid, tid },
                // Older versions of perf mark their made-up forks only by the missing time.
                (_, 0) => return None,
                (_, time) => Sideband::Fork { time, pid, tid, parent_pid, parent_tid },
            }
        }
        record::LOST => {
            body.u64()?;
            Sideband::Lost { records: body.u64()? }
        }
        record::LOST_SAMPLES if header.misc & MISC_LOST_SAMPLES_BPF != 0 => return None,
        record::LOST_SAMPLES if time == 0 => Sideband::LostTotal { samples: body.u64()? },
        record::LOST_SAMPLES => Sideband::Dropped { samples: body.u64()? },
        record::THROTTLE => Sideband::Throttled,
        _ => return None,
    })
}

fn map(header: RecordHeader, mut body: Bytes, time: Nanos) -> Option<MmapRecord> {
    let (pid, _tid, start, length, offset) = (body.u32()?, body.u32()?, body.u64()?, body.u64()?, body.u64()?);
    let mut map = MmapRecord {
        time,
        pid,
        start,
        end: start.saturating_add(length),
        offset,
        file: FileId::default(),
        build_id: None,
        protection: if header.misc & MISC_FLAG == 0 { Protection::CODE } else { Protection::DATA },
        shared: false,
        origin: if time == 0 { Origin::Existing } else { Origin::Kernel },
    };
    if header.kind == record::MMAP2 {
        let mut identity = Bytes(body.take(24)?);
        if header.misc & MISC_BUILD_ID == 0 {
            map.file.device = (identity.u32()?, identity.u32()?);
            map.file.inode = identity.u64()?;
        } else {
            let length = identity.u32()? & 0xff;
            map.build_id = identity.take(length).map(hex);
        }
        map.protection = Protection(body.u32()? as u8 & 7);
        map.shared = body.u32()? & MAP_SHARED != 0;
    }
    map.file.path = c_string(body.0).into();
    Some(map)
}
