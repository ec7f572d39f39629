//! Checksums keep a fuzzer out of a `.mlat` file, so its input is read as edits to a recording, which is then written
//! with valid frames. The header and the side-band records are edited as JSON, which reaches any field that they gain.

use std::sync::LazyLock;

use memlat_analysis::format::mlat::{Encoder, Writer};
use memlat_analysis::model::header::Header;
use memlat_analysis::model::sample::{Batch, Columns};
use memlat_analysis::model::sideband::Sideband;
use memlat_analysis::query::Scan;
use serde_json::{Value, json};

use crate::story::{ARRAY, CODE, PID, START, STORY};

const FRAME_BYTES: usize = 24;
const WORDS: [&str; 16] = [
    "",
    "timer",
    "faults",
    "ibs",
    "//anon",
    "[heap]",
    "[stack]",
    "[kernel]",
    "[jit]",
    "/",
    "\x1b[2J\n",
    "é漢",
    "found",
    "interleave:0-1",
    "bind:8",
    "always",
];

/// What to do, to which part, and with which number.
struct Edit {
    action: u8,
    place: usize,
    detail: u8,
    number: u64,
}

impl Edit {
    fn read(&[action, low, high, detail, shape, offset]: &[u8; 6]) -> Self {
        let power = 1_u64.unbounded_shl(u32::from(shape) % 128 * 65 / 128);
        let number = if shape < 128 {
            power.wrapping_add_signed((offset as i8 % 3).into())
        } else {
            power.wrapping_mul(offset.into())
        };
        Self { action, place: u16::from_le_bytes([low, high]).into(), detail, number }
    }

    fn applied_to(&self, old: u64) -> u64 {
        [self.number, self.number, old.wrapping_add(self.number), old.wrapping_sub(self.number)]
            [usize::from(self.detail % 4)]
    }

    fn change(&self, value: &mut Value) {
        let at = |length: usize| usize::from(self.detail / 4) % length.max(1);
        match value {
            Value::Array(items) if !items.is_empty() => match (self.detail % 4, at(items.len())) {
                (0, at) => drop(items.remove(at)),
                (1, at) => items.push(items[at].clone()),
                (2, at) => items.swap(0, at),
                _ => items.clear(),
            },
            _ if self.detail > 240 => *value = Value::Null,
            Value::Bool(flag) => *flag ^= true,
            Value::String(text) => *text = WORDS[at(WORDS.len())].repeat(if self.detail % 4 == 3 { 100 } else { 1 }),
            Value::Number(number) if number.is_f64() => *value = json!(f64::from_bits(self.number)),
            _ => *value = self.applied_to(value.as_u64().unwrap_or(0)).into(),
        }
    }
}

/// The JSON pointer of every array and every plain value.
fn places(value: &Value, at: String, found: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            return fields.iter().for_each(|(name, field)| places(field, format!("{at}/{name}"), found));
        }
        Value::Array(items) => (0..).zip(items).for_each(|(index, item)| places(item, format!("{at}/{index}"), found)),
        _ => {}
    }
    found.push(at);
}

/// The story's header and notes, and one of each kind that only memlat's recorder writes.
static DESCRIPTION: LazyLock<(Header, Vec<Sideband>)> = LazyLock::new(|| {
    let touch = |page: u64| {
        json!({"touch": {"time": START + page, "pid": PID, "tid": PID, "cpu": 0, "address": ARRAY + (page << 27),
            "period": 1 << 15, "page_size": 4096, "frames": [CODE + page / 3 * 16]}})
    };
    let recorded = json!([
        touch(1), touch(2), touch(3), touch(4),
        {"stack": {"time": START * 2, "pid": PID, "tid": PID + 1, "pointer": 8}},
        {"allocate": {"time": START, "pid": PID, "address": ARRAY, "size": 1 << 26, "frames": [CODE + 1], "held": 1}},
        {"free": {"time": START * 3, "pid": PID, "address": ARRAY}},
        {"exit": {"time": START * 4, "pid": PID, "tid": PID + 1}},
        {"names": {"file": {"path": "/generated/solver", "device": [1, 0], "inode": 1},
            "strings": ["fill", "sweep", "solver.c:7"], "code": [[0, [1, 3, 1], false], [16, [2, 3, 2], false]],
            "globals": [{"start": 0x1000, "size": 8, "name": "lock"}]}},
        {"placement": {"time": START, "pid": PID, "cpus": [0, 2], "nodes": [0, 1], "mappings":
            [{"start": ARRAY, "end": ARRAY + (1 << 30), "policy": "default", "resident_bytes": {"0": 1 << 30, "1": 1}}]}},
        {"counts": {"time": START * 2, "values": [{"name": "read", "socket": 0, "value": 1.5, "unit": "GB/s"}]}},
        {"cpu_time": {"nanos": START}}, {"lost_total": {"samples": 1}}, {"dropped": {"samples": 1}}, "throttled",
        {"remark": {"text": "generated"}},
    ]);
    let mut header = Header { numa_balancing: Some(0), huge_pages: Some("madvise".into()), ..STORY.header.clone() };
    header.topology.last_level_cache_bytes = Some(1 << 20);
    header.topology.nodes.iter_mut().for_each(|node| node.distances = vec![10, 21, 31]);
    (header, [STORY.sideband().to_vec(), serde_json::from_value(recorded).unwrap()].concat())
});

static SAMPLES: LazyLock<Batch> = LazyLock::new(|| {
    let append = |all: &mut Batch, batch: &Batch, _: &[u32]| all.append(batch, 0..batch.len);
    Scan::of(&STORY).fold(Columns::STORED, Batch::default, append).remove(0)
});

/// The file that these edits make, unless one gives a field a value that its type cannot hold.
pub fn edited_mlat(input: &[u8]) -> Option<Vec<u8>> {
    let edits: Vec<Edit> = input.as_chunks().0.iter().map(Edit::read).collect();
    let of_action =
        |actions: std::ops::Range<u8>| edits.iter().filter(move |edit| actions.contains(&(edit.action % 16)));

    let (mut description, mut pointers) = (json!(*DESCRIPTION), Vec::new());
    places(&description, String::new(), &mut pointers);
    for edit in of_action(0..9) {
        description
            .pointer_mut(&pointers[edit.place % pointers.len()])
            .into_iter()
            .for_each(|value| edit.change(value));
    }
    if let Some(edit) = of_action(9..10).next() {
        *description.pointer_mut("/0/source")? = WORDS[1 + edit.place % 3].into();
    }
    let (header, sideband): (Header, Vec<Sideband>) = serde_json::from_value(description).ok()?;

    let mut samples = SAMPLES.clone();
    // Stack depths are left to the edits of bytes, since the encoder trusts them.
    let columns: Vec<_> = Columns::STORED.iter().collect();
    for edit in of_action(10..15) {
        let rows = samples[columns[edit.place % (columns.len() - 1)]].iter_mut();
        let step = [1, 2, 4, 7, 32, 1000][usize::from(edit.detail / 4) % 6];
        rows.skip(edit.place / 16 % step).step_by(step).for_each(|value| *value = edit.applied_to(*value));
    }

    let (mut bytes, mut encoder) = (Vec::new(), Encoder::default());
    let mut writer = Writer::new(&mut bytes, &header).ok()?;
    writer.sideband(&sideband).ok()?;
    encoder.push(&samples, &mut Vec::new());
    let start = writer.bytes() as usize;
    writer.block(&encoder.flush()?).ok()?;
    let end = writer.bytes() as usize;
    writer.finish().ok()?;

    let block = &mut bytes[start..end];
    of_action(15..16).for_each(|edit| block[edit.place % block.len()] = edit.detail);
    let (frame, payload) = block.split_at_mut(FRAME_BYTES);
    frame[16..20].copy_from_slice(&crc32fast::hash(payload).to_le_bytes());
    let own_checksum = crc32fast::hash(&frame[..20]);
    frame[20..].copy_from_slice(&own_checksum.to_le_bytes());
    Some(bytes)
}
