//! Reads a running process's threads and mappings, which the kernel's records do not repeat.

use itertools::Itertools;
use memlat_analysis::model::ids::{Nanos, Pid};
use memlat_analysis::model::sideband::{FileId, MmapRecord, Origin, Protection, Sideband};

use crate::machine::processes;

/// What a process has had since before the recording.
pub fn snapshot(pid: Pid) -> impl Iterator<Item = Sideband> {
    let names = processes::threads(pid).into_iter().filter_map(move |tid| {
        let name = processes::folder(pid).text(&format!("task/{tid}/comm"))?;
        Some(Sideband::Comm { time: 0, pid, tid, name, exec: false })
    });
    names.chain(maps(pid, 0, Origin::Existing).into_iter().map(Sideband::Mmap))
}

/// The process's mappings now. There are none if it has gone.
pub fn maps(pid: Pid, time: Nanos, origin: Origin) -> Vec<MmapRecord> {
    // Once the first thread has exited, only the others have the maps.
    let mut texts =
        std::iter::once(pid).chain(processes::threads(pid)).filter_map(|tid| processes::folder(tid).text("maps"));
    let text = texts.find(|text| !text.is_empty()).unwrap_or_default();
    let mut maps: Vec<MmapRecord> = Vec::new();
    for map in text.lines().filter_map(|line| parse(line, pid, time, origin)) {
        // A mapping that grows between two reads is listed again.
        while maps.pop_if(|last| last.start >= map.start).is_some() {}
        maps.push(map);
    }
    restore_moved_code(&mut maps);
    maps
}

/// A program that has moved its code into huge pages has anonymous code in a gap of its own file, which that code fits.
fn restore_moved_code(maps: &mut [MmapRecord]) {
    for index in 1..maps.len().saturating_sub(1) {
        let [below, code, above] = &mut maps[index - 1..=index + 1] else { continue };
        let file_start = |map: &MmapRecord| map.start.wrapping_sub(map.offset);
        let fills_gap = below.end == code.start && code.end == above.start && file_start(below) == file_start(above);
        if fills_gap && below.file == above.file && below.file.is_file() && code.protection.is_executable() {
            code.offset = code.start.wrapping_sub(file_start(below));
            (code.file, code.shared) = (below.file.clone(), false);
        }
    }
}

fn parse(line: &str, pid: Pid, time: Nanos, origin: Origin) -> Option<MmapRecord> {
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let mut fields = line.splitn(6, ' ');
    let (range, rights, offset, device, inode) = fields.next_tuple()?;
    let ((start, end), (major, minor)) = (range.split_once('-')?, device.split_once(':')?);
    // The kernel's records do not carry the names that a program gives its anonymous memory.
    let path = fields.next().map(str::trim_start).filter(|path| !path.is_empty() && !path.starts_with("[anon:"));
    let protection = rights.bytes().take(3).enumerate().map(|(bit, right)| u8::from(right != b'-') << bit).sum();
    Some(MmapRecord {
        time,
        pid,
        start: hex(start)?,
        end: hex(end)?,
        offset: hex(offset)?,
        file: FileId {
            path: path.unwrap_or(FileId::ANONYMOUS).into(),
            device: (hex(major)? as u32, hex(minor)? as u32),
            inode: inode.parse().ok()?,
            version: 0,
        },
        build_id: None,
        protection: Protection(protection),
        shared: rights.ends_with('s'),
        origin,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moved_code_is_the_files_only_if_it_fits_its_gap() {
        for (offset_above, expected) in [("9000", ("/db", 0x1000)), ("8000", (FileId::ANONYMOUS, 0))] {
            let above = format!("a000-b000 r--p {offset_above} 08:01 5 /db");
            let lines = ["1000-2000 r--p 0 08:01 5 /db", "2000-a000 r-xp 0 00:00 0", &above];
            let mut maps = lines.map(|line| parse(line, 7, 0, Origin::Existing).unwrap());
            restore_moved_code(&mut maps);
            assert_eq!((&*maps[1].file.path, maps[1].offset), expected);
        }
    }

    #[test]
    fn a_path_keeps_its_spaces() {
        let map =
            parse("7f00-9000 r-xs 00001000 fe:01 42       /srv/my lib.so (deleted)", 7, 0, Origin::Existing).unwrap();
        assert_eq!(
            map.file,
            FileId { path: "/srv/my lib.so (deleted)".into(), device: (0xfe, 1), inode: 42, version: 0 }
        );
        assert_eq!(
            (map.start, map.end, map.offset, map.protection, map.shared),
            (0x7f00, 0x9000, 0x1000, Protection::CODE, true)
        );
        assert_eq!(
            &*parse("1000-2000 rw-p 00000000 00:00 0 ", 7, 0, Origin::Existing).unwrap().file.path,
            FileId::ANONYMOUS
        );
    }
}
