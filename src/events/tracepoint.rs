//! Tracepoints, whose ids come from the running kernel's tracefs whatever `--sysroot` says.

use std::io::ErrorKind;

use perf_event_open_sys::bindings::PERF_TYPE_TRACEPOINT;

use super::syntax::EventSpec;
use super::{fits_pattern, suggestions};
use crate::error::Problem;
use crate::kernel::Encoding;
use crate::machine::Folder;

const USUAL_MOUNTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];

fn events_folder() -> Result<Folder, Problem> {
    let mounts = Folder::new("/proc/self").text("mounts").unwrap_or_default();
    let mounted = mounts.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, place, "tracefs", ..] => Some(place),
        _ => None,
    });
    for place in mounted.chain(USUAL_MOUNTS) {
        let folder = Folder::new(place).join("events");
        match std::fs::read_dir(folder.path()) {
            Ok(_) => return Ok(folder),
            Err(error) if error.kind() == ErrorKind::PermissionDenied && mounts.contains(place) => {
                return Err(Problem::new(format!("this user may not read the tracepoints in {place}"))
                    .remedy("run memlat with sudo"));
            }
            Err(_) => {}
        }
    }
    Err(Problem::new("tracepoints need tracefs, which is not mounted")
        .remedy(format!("sudo mount -t tracefs tracefs {}", USUAL_MOUNTS[0])))
}

/// Every tracepoint as `system:name`.
pub(super) fn names() -> Result<Vec<String>, Problem> {
    let events = events_folder()?;
    let of_system = |system: String| {
        let names = events.join(&system).names().into_iter().filter(|name| !matches!(&**name, "enable" | "filter"));
        names.map(move |name| format!("{system}:{name}"))
    };
    Ok(events.names().into_iter().flat_map(of_system).collect())
}

/// One event for each tracepoint that a name such as `syscalls:sys_enter_*` stands for. Any other stays as it is.
pub fn expand_tracepoints(spec: &EventSpec) -> Result<Vec<EventSpec>, Problem> {
    let known = if spec.head.contains('*') && spec.head.contains(':') { names()? } else { Vec::new() };
    let one = |name: String| EventSpec { label: spec.label.replacen(&spec.head, &name, 1), head: name, ..spec.clone() };
    let meant: Vec<_> = known.into_iter().filter(|name| fits_pattern(name, &spec.head)).map(one).collect();
    Ok(if meant.is_empty() { vec![spec.clone()] } else { meant })
}

pub(super) fn find(name: &str) -> Result<Encoding, Problem> {
    let events = events_folder()?;
    let id = |name: &str| events.join(name.replace(':', "/")).number("id");
    if let Some(id) = id(name) {
        return Ok(Encoding::new(PERF_TYPE_TRACEPOINT, id));
    }
    let known = names()?;
    let Some(spelled) = known.iter().find(|known| known.eq_ignore_ascii_case(name)) else {
        return Err(suggestions::unknown("tracepoint", name, known.iter().map(String::as_str)));
    };
    let unreadable = || Problem::new(format!("cannot read the id of {spelled}")).remedy("run memlat with sudo");
    Ok(Encoding::new(PERF_TYPE_TRACEPOINT, id(spelled).ok_or_else(unreadable)?))
}
