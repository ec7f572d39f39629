//! The words of the placement findings.

use itertools::Itertools;

use super::Kind;
use super::context::Rules;
use super::placement::Case;
use crate::model::id_list;
use crate::model::ids::NodeId;
use crate::model::name::Names;
use crate::model::quantity::size;
use crate::resolve::objects::{Object, ObjectKind};

fn list(nodes: &[NodeId]) -> String {
    id_list::format(nodes.iter().copied())
}

fn on(nodes: &[NodeId]) -> String {
    format!("node{} {}", if nodes.len() == 1 { "" } else { "s" }, list(nodes))
}

/// How a sentence names an object.
pub fn subject(names: &Names, object: Option<Object>) -> String {
    match object {
        Some(Object { name, bytes: Some(bytes), .. }) => format!("`{}` ({})", names.text(name), size(bytes)),
        Some(Object { name, .. }) => format!("`{}`", names.text(name)),
        None => "unnamed data".to_owned(),
    }
}

/// Why the data is where it is, as far as the recording knows.
fn cause(case: &Case) -> Option<String> {
    let Rules { policy, cpuset_nodes, .. } = &case.rules;
    // An object that is named by its first touch says so already.
    let is_news = |_: &&String| case.object.is_none_or(|object| object.kind != ObjectKind::FirstTouch);
    let code = case
        .filling
        .as_ref()
        .map(|filling| filling.code.as_ref().filter(is_news).map(|code| format!(" in {code}")).unwrap_or_default());
    match (policy, cpuset_nodes, code) {
        (Some(policy), ..) => Some(format!("by the memory policy {policy}")),
        (_, Some(nodes), _) if case.rules.decide_placement() => {
            Some(format!("because its cpuset allows only {}", on(nodes)))
        }
        (.., Some(code)) if case.kind == Kind::SerialFirstTouch => Some(format!("where one thread placed it{code}")),
        (.., Some(code)) => Some(format!("where it was first touched{code}")),
        _ => None,
    }
}

pub fn summary(names: &Names, case: &Case) -> String {
    let Case { home, users, others, .. } = case;
    let reading = case.function.map(|function| format!(" in {}", names.text(function))).unwrap_or_default();
    let (data, cause) =
        (subject(names, case.object), cause(case).map(|cause| format!(", {cause},")).unwrap_or_default());
    let chain = match case.kind {
        Kind::WanderingThread => {
            let thread = case.tid.map(|tid| tid.to_string()).unwrap_or_default();
            format!(
                "Thread {thread} runs on {} by turns, while {data}, which it reads{reading}, stays on node {home}.",
                on(users)
            )
        }
        Kind::SlowTier => {
            format!("{data} lives on the CPU-less node {home}{cause} and is read from {}{reading}.", on(users))
        }
        _ if !case.is_on_one_node => format!(
            "{data} is read from {}{reading}, but most of it lives elsewhere, such as on node {home}.",
            on(users)
        ),
        _ => format!("{data} lives on node {home}{cause} and is read by threads on {}{reading}.", on(users)),
    };
    match (others, case.kind) {
        (0, _) => chain,
        (_, Kind::WanderingThread) => format!("{chain} The same goes for {others} more of the threads."),
        _ => format!("{chain} The same goes for {others} more of that name."),
    }
}

pub fn change(case: &Case) -> String {
    let Case { home, rules, .. } = case;
    let users = list(&case.users);
    let filler = case.filling.as_ref().and_then(|filling| filling.code.as_ref());
    let is_file = case.object.is_some_and(|object| object.kind == ObjectKind::File);
    let lift = match (&rules.policy, &rules.cpuset_nodes) {
        (Some(policy), _) => {
            Some(format!("Replace the policy {policy}, whether numactl or the program's own mbind sets it."))
        }
        (_, Some(nodes)) if !case.users.iter().all(|node| nodes.contains(node)) => {
            Some(format!("Add {} to the cpuset's cpuset.mems.", on(&case.users)))
        }
        _ if is_file => {
            Some("Drop the file from the page cache first, since cached pages stay where they are.".to_owned())
        }
        _ => None,
    };
    let change = match case.kind {
        Kind::SerialFirstTouch => format!(
            "Initialise it in parallel{}, each part by the thread that will read it. If every thread reads all of it, spread it instead: \
             numactl --interleave={users} COMMAND",
            filler.map(|code| format!(" in {code}")).unwrap_or_default()
        ),
        Kind::SharedByAll if rules.is_jvm => {
            format!("Start the JVM with -XX:+UseNUMA, or spread its heap: numactl --interleave={users} java ...")
        }
        Kind::SharedByAll => format!(
            "Keep a copy on each node if it is only read. Otherwise spread it, so that node {home} does not serve every load: \
             numactl --interleave={users} COMMAND"
        ),
        Kind::Misplaced => format!(
            "First touch it from node {users}, or keep the threads and their memory together: numactl --cpunodebind={users} --membind={users} COMMAND{}",
            case.pid.map(|pid| format!(" (while it runs: migratepages {pid} {home} {users})")).unwrap_or_default()
        ),
        Kind::SlowTier => format!(
            "Keep it in the memory next to the CPUs, and leave node {home} to cold data: numactl --membind={users} COMMAND"
        ),
        _ => {
            return format!(
                "Pin each thread (pthread_setaffinity_np, OMP_PROC_BIND=true), or all of them: numactl --cpunodebind={home} COMMAND"
            );
        }
    };
    lift.into_iter().chain([change]).join(" ")
}
