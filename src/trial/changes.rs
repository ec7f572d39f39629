//! The changes that need no rebuild, and how each is spelled for a runtime and an allocator.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use memlat_analysis::model::id_list;
use memlat_analysis::model::ids::NodeId;

use super::line::CommandLine;
use crate::machine::numa;
use crate::machine::{self, Folder, Machine};

/// Where distributions and `make install` put libraries.
const LIBRARY_FOLDERS: [&str; 6] = [
    "/usr/local/lib",
    "/usr/local/lib64",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
];
/// glibc takes no word for "never", so this is a terabyte.
const NEVER_TRIM: u64 = 1 << 40;

/// In the order in which they are applied: the allocator decides how the later ones are spelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Tweak {
    /// Preload the installed jemalloc
    Jemalloc,
    /// Preload the installed mimalloc
    Mimalloc,
    /// Have the allocator or the JVM ask for transparent huge pages
    HugePages,
    /// Keep freed memory for reuse, by raising the allocator's trim and mmap thresholds
    KeepMemory,
    /// Spread memory over the nodes that have CPUs
    Interleave,
    /// Keep threads and memory on one node
    OneNode,
    /// Keep memory off the nodes that have no CPUs
    NearMemory,
    /// Pin OpenMP threads to cores
    PinThreads,
}

/// What hands out most of a program's memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HeapOwner {
    #[default]
    Glibc,
    /// One that is linked into the binary. It is most often glibc's, which reads its switches there too.
    Static,
    Jemalloc,
    Mimalloc,
    Jvm,
    Go,
    /// One whose switches memlat does not know.
    Other,
}

/// What is known of the program and the machine.
#[derive(Clone, Debug, Default)]
pub struct Situation {
    pub heap: HeapOwner,
    pub may_use_openmp: bool,
    /// Whether the kernel gives huge pages `always`, on `madvise` or `never`.
    pub huge_page_mode: Option<String>,
    pub jemalloc: Option<PathBuf>,
    pub mimalloc: Option<PathBuf>,
    pub has_numactl: bool,
    /// The nodes on which this user may both run and allocate.
    pub cpu_nodes: Vec<NodeId>,
    pub has_cpuless_memory: bool,
}

impl Situation {
    /// For a program of which nothing is known yet. It uses glibc's allocator, as most do.
    pub fn on(machine: &Machine) -> Self {
        let modes = machine.root.text("sys/kernel/mm/transparent_hugepage/enabled").unwrap_or_default();
        let mode = modes.split(' ').find_map(|mode| mode.strip_prefix('[')?.strip_suffix(']'));
        let cpus = numa::allowed_cpus().unwrap_or_else(|_| machine.online_cpus());
        let status = Folder::new("/proc/self").text("status").unwrap_or_default();
        let allowed = machine::field(&status, "Mems_allowed_list").and_then(|list| id_list::parse(list).ok());
        let nodes = machine.topology.memory_nodes();
        let nodes =
            nodes.filter(|node| allowed.as_ref().is_none_or(|allowed| allowed.contains(&node.id.0))).collect_vec();
        Self {
            heap: HeapOwner::Glibc,
            may_use_openmp: true,
            huge_page_mode: mode.map(str::to_owned),
            jemalloc: installed(&["libjemalloc.so.2", "libjemalloc.so"]),
            mimalloc: installed(&["libmimalloc.so.3", "libmimalloc.so.2", "libmimalloc.so"]),
            has_numactl: folders("PATH").iter().any(|folder| folder.join("numactl").is_file()),
            cpu_nodes: nodes
                .iter()
                .filter(|node| node.cpus.iter().any(|cpu| cpus.contains(cpu)))
                .map(|node| node.id)
                .collect(),
            has_cpuless_memory: nodes.iter().any(|node| node.cpus.is_empty()),
        }
    }
}

fn folders(variable: &str) -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os(variable).unwrap_or_default())
        .filter(|folder| folder.is_absolute())
        .collect()
}

fn installed(names: &[&str]) -> Option<PathBuf> {
    let mut folders = folders("LD_LIBRARY_PATH").into_iter().chain(LIBRARY_FOLDERS.map(PathBuf::from));
    folders.find_map(|folder| names.iter().map(|name| folder.join(name)).find(|path| path.is_file()))
}

/// Why a change is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhyLeftOut {
    /// It means nothing for this program or machine, or is in effect already.
    Pointless(&'static str),
    /// It could help, and the user could clear the way.
    Missing(&'static str),
}

impl Tweak {
    /// Whether the two set the same thing, so that only one can be in effect.
    pub fn excludes(self, other: Self) -> bool {
        let is_allocator = |change| matches!(change, Self::Jemalloc | Self::Mimalloc);
        let is_policy = |change| matches!(change, Self::Interleave | Self::OneNode | Self::NearMemory);
        (is_allocator(self) && is_allocator(other)) || (is_policy(self) && is_policy(other))
    }

    /// Changes the line, and the situation if the change replaces the allocator.
    pub fn apply(self, line: &mut CommandLine, situation: &mut Situation) -> Result<(), WhyLeftOut> {
        let nodes = id_list::format(situation.cpu_nodes.iter().copied());
        match self {
            Self::Jemalloc => preload(line, HeapOwner::Jemalloc, situation.jemalloc.as_deref(), &mut situation.heap),
            Self::Mimalloc => preload(line, HeapOwner::Mimalloc, situation.mimalloc.as_deref(), &mut situation.heap),
            Self::HugePages => huge_pages(line, situation),
            Self::KeepMemory => keep_memory(line, situation.heap),
            Self::Interleave | Self::OneNode if situation.cpu_nodes.len() < 2 => {
                Err(WhyLeftOut::Pointless("the command can run on only one node"))
            }
            Self::Interleave => numactl(line, situation, &[format!("--interleave={nodes}")]),
            Self::OneNode => {
                let node = situation.cpu_nodes[0];
                numactl(line, situation, &[format!("--cpunodebind={node}"), format!("--membind={node}")])
            }
            Self::NearMemory if !situation.has_cpuless_memory || situation.cpu_nodes.is_empty() => {
                Err(WhyLeftOut::Pointless("every node has CPUs"))
            }
            Self::NearMemory => numactl(line, situation, &[format!("--membind={nodes}")]),
            Self::PinThreads => pin_threads(line, situation),
        }
    }
}

fn preload(
    line: &mut CommandLine,
    allocator: HeapOwner,
    library: Option<&Path>,
    heap: &mut HeapOwner,
) -> Result<(), WhyLeftOut> {
    if *heap != HeapOwner::Glibc {
        return Err(WhyLeftOut::Pointless("the program does not load the C library's allocator"));
    }
    let library = library.ok_or(WhyLeftOut::Missing("it is not installed"))?;
    line.append("LD_PRELOAD", ":", &library.to_string_lossy());
    *heap = allocator;
    Ok(())
}

/// Adds a setting to a variable that holds a list of them.
fn add(line: &mut CommandLine, variable: &str, separator: &str, setting: &str) -> Result<(), WhyLeftOut> {
    if line.variable(variable).is_some_and(|list| list.contains(setting)) {
        return Err(WhyLeftOut::Pointless("the command has that setting already"));
    }
    line.append(variable, separator, setting);
    Ok(())
}

/// Sets a variable, unless the user has chosen a value for it.
fn set(line: &mut CommandLine, variable: &str, value: &str) -> Result<(), WhyLeftOut> {
    if line.variable(variable).is_some() {
        return Err(WhyLeftOut::Pointless("the command has that setting already"));
    }
    line.set(variable, value);
    Ok(())
}

const NO_SWITCH: WhyLeftOut = WhyLeftOut::Pointless("memlat knows no such switch for this program's allocator");

fn huge_pages(line: &mut CommandLine, situation: &Situation) -> Result<(), WhyLeftOut> {
    match situation.huge_page_mode.as_deref() {
        Some("madvise") => {}
        Some("always") => return Err(WhyLeftOut::Pointless("this machine gives them without being asked")),
        _ => return Err(WhyLeftOut::Missing("transparent huge pages are turned off on this machine")),
    }
    match situation.heap {
        HeapOwner::Glibc | HeapOwner::Static => add(line, "GLIBC_TUNABLES", ":", "glibc.malloc.hugetlb=1"),
        HeapOwner::Jemalloc => add(line, "MALLOC_CONF", ",", "thp:always"),
        // Later versions have renamed it, and still read this name.
        HeapOwner::Mimalloc => set(line, "MIMALLOC_LARGE_OS_PAGES", "1"),
        HeapOwner::Jvm => add(line, "JAVA_TOOL_OPTIONS", " ", "-XX:+UseTransparentHugePages"),
        HeapOwner::Go | HeapOwner::Other => Err(NO_SWITCH),
    }
}

fn keep_memory(line: &mut CommandLine, heap: HeapOwner) -> Result<(), WhyLeftOut> {
    match heap {
        // Up to 2.34, glibc ignores an mmap_threshold above 32 MiB. Allowing no such mappings works in every version.
        HeapOwner::Glibc | HeapOwner::Static => add(
            line,
            "GLIBC_TUNABLES",
            ":",
            &format!("glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={NEVER_TRIM}"),
        ),
        HeapOwner::Jemalloc => add(line, "MALLOC_CONF", ",", "dirty_decay_ms:-1,oversize_threshold:0"),
        // The kernel then takes freed pages only when it is short of memory.
        HeapOwner::Go => add(line, "GODEBUG", ",", "madvdontneed=0"),
        HeapOwner::Mimalloc | HeapOwner::Jvm | HeapOwner::Other => Err(NO_SWITCH),
    }
}

fn numactl(line: &mut CommandLine, situation: &Situation, options: &[String]) -> Result<(), WhyLeftOut> {
    if line.words.iter().any(|word| Path::new(word).ends_with("numactl")) {
        return Err(WhyLeftOut::Pointless("the command's own numactl would override it"));
    }
    if !situation.has_numactl {
        return Err(WhyLeftOut::Missing("numactl is not installed"));
    }
    line.wrap(["numactl".to_owned()].into_iter().chain(options.iter().cloned()));
    Ok(())
}

fn pin_threads(line: &mut CommandLine, situation: &Situation) -> Result<(), WhyLeftOut> {
    if !situation.may_use_openmp {
        return Err(WhyLeftOut::Pointless("the program does not use OpenMP"));
    }
    set(line, "OMP_PROC_BIND", "spread")?;
    if line.variable("OMP_PLACES").is_none() {
        line.set("OMP_PLACES", "cores");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server() -> Situation {
        Situation {
            huge_page_mode: Some("madvise".to_owned()),
            jemalloc: Some("/lib/libjemalloc.so.2".into()),
            has_numactl: true,
            cpu_nodes: vec![NodeId(0), NodeId(8)],
            ..Situation::default()
        }
    }

    fn changed(command: &str, changes: &[Tweak], mut situation: Situation) -> Result<String, WhyLeftOut> {
        // Empty values hide those of whoever runs the tests.
        let mut line = CommandLine::parse(&format!("LD_PRELOAD= MALLOC_CONF= JAVA_TOOL_OPTIONS= {command}")).unwrap();
        changes.iter().try_for_each(|change| change.apply(&mut line, &mut situation))?;
        line.variables.retain(|_, value| !value.is_empty());
        Ok(line.to_string())
    }

    #[test]
    fn huge_pages_go_through_the_switch_of_whatever_owns_the_heap() {
        assert_eq!(
            changed("GLIBC_TUNABLES=glibc.malloc.arena_max=1 ./a", &[Tweak::HugePages], server()).unwrap(),
            "env GLIBC_TUNABLES=glibc.malloc.arena_max=1:glibc.malloc.hugetlb=1 ./a"
        );
        assert_eq!(
            changed("./a", &[Tweak::Jemalloc, Tweak::HugePages, Tweak::Interleave], server()).unwrap(),
            "env LD_PRELOAD=/lib/libjemalloc.so.2 MALLOC_CONF=thp:always numactl --interleave=0,8 ./a"
        );
        assert_eq!(
            changed("java A", &[Tweak::HugePages], Situation { heap: HeapOwner::Jvm, ..server() }).unwrap(),
            "env JAVA_TOOL_OPTIONS=-XX:+UseTransparentHugePages java A"
        );
    }

    #[test]
    fn what_cannot_work_or_is_in_effect_is_left_out() {
        let is_pointless = |result| matches!(result, Err(WhyLeftOut::Pointless(_)));
        assert!(is_pointless(changed("GLIBC_TUNABLES=glibc.malloc.hugetlb=1 ./a", &[Tweak::HugePages], server())));
        assert!(is_pointless(changed("numactl -l ./a", &[Tweak::Interleave], server())));
        assert!(is_pointless(changed("./a", &[Tweak::OneNode], Situation { cpu_nodes: vec![NodeId(0)], ..server() })));
        assert!(is_pointless(changed("./a", &[Tweak::Jemalloc], Situation { heap: HeapOwner::Go, ..server() })));
        assert_eq!(changed("./a", &[Tweak::Mimalloc], server()), Err(WhyLeftOut::Missing("it is not installed")));
    }
}
