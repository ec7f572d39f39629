//! The findings about how code walks its data.

use itertools::Itertools;
use memlat_analysis::analyses::findings::{Finding, Kind, Walk};
use memlat_analysis::analyses::runtime::Platform;
use memlat_analysis::model::ids::LINE_BYTES;
use memlat_analysis::model::quantity::{count, counted, percent, size};

use super::words::{Words, share_of};
use crate::wording::names;

/// How many functions the evidence names beside the first.
const MORE_FUNCTIONS: usize = 2;
const MAX_FIELDS: usize = 5;
/// How the names of the functions start with which Go marks its heap.
const GO_COLLECTOR: [&str; 5] = ["runtime.scan", "runtime.grey", "runtime.findObject", "runtime.gc", "runtime.spanOf"];
/// A loop has all of the machine's bandwidth from this part of what the probe got.
const NEAR_LIMIT: f64 = 0.8;

/// `whole` is what the finding's shares are of.
pub fn words(finding: &Finding, walk: &Walk, whole: &str) -> Words {
    Words {
        summary: summary(finding, walk),
        evidence: format!("Waiting is {}{}.", share_of(&finding.measure, whole), others(walk)),
        change: change(finding, walk),
    }
}

fn bytes(number: u64) -> String {
    counted(number, "byte")
}

/// `` `price` and `count` ``.
fn fields(walk: &Walk) -> Option<String> {
    let quoted = walk.fields.as_ref()?.paths.iter().map(|field| format!("`{}`", names::short(field))).collect_vec();
    match quoted.split_last()? {
        _ if quoted.len() > MAX_FIELDS => {
            Some(format!("{} and {} more fields", quoted[..MAX_FIELDS - 1].join(", "), quoted.len() + 1 - MAX_FIELDS))
        }
        (last, []) => Some(last.clone()),
        (last, rest) => Some(format!("{} and {last}", rest.join(", "))),
    }
}

/// A field that shares its line with an earlier one may never be sampled.
fn has_all_fields(walk: &Walk) -> bool {
    walk.fields.as_ref().map(|fields| fields.bytes) >= walk.profile.used_bytes
}

fn summary(finding: &Finding, walk: &Walk) -> String {
    let code = finding.code.as_ref().map_or("unnamed code".to_owned(), names::code);
    let (data, profile) = (names::data(finding.data.as_ref()), &walk.profile);
    let verb = if profile.writes { "writes" } else { "reads" };
    let type_name = walk.fields.as_ref().map(|fields| format!("`{}`", names::short(&fields.type_name)));
    let target = match (fields(walk), &type_name) {
        (Some(fields), Some(type_name)) => format!("{fields} of {type_name} in {data}"),
        _ => data.clone(),
    };
    match finding.kind {
        Kind::ColdFields => {
            let (used, all) = (profile.used_bytes.unwrap_or(0), profile.element_bytes.unwrap_or(0));
            let hot = match fields(walk) {
                Some(fields) if has_all_fields(walk) => format!("{fields} ({})", bytes(used)),
                Some(fields) => format!("{}, among them {fields},", bytes(used)),
                None => bytes(used),
            };
            let element = type_name.unwrap_or("element".to_owned());
            let fetched = all.min(used.next_multiple_of(LINE_BYTES));
            let waste = match fetched.saturating_sub(used) {
                0 => "it skips the lines in between".to_owned(),
                wasted => format!("at least {} of every {} fetched are wasted", count(wasted), bytes(fetched)),
            };
            format!("{code} uses only {hot} of each {}-byte {element} in {data}, so {waste}.", count(all))
        }
        Kind::StridedAccess => {
            let steps = profile.stride.map_or("large steps".to_owned(), |stride| format!("steps of {}", bytes(stride)));
            format!("{code} {verb} {target} in {steps}, and so needs a new cache line for each element.")
        }
        Kind::PointerChasing => format!(
            "{code} {verb} {target} at addresses that come from earlier misses, so each miss waits for the last."
        ),
        Kind::RandomAccess => format!("{code} {verb} {target} at scattered places, which no prefetcher can foresee."),
        _ => {
            let rate = profile.loop_bytes_per_second.map(|rate| format!(", moving {:.1} GB/s", rate / 1e9));
            let limit = match profile.bandwidth_share {
                Some(0.95..) => ": all that this machine gives as many threads".to_owned(),
                Some(share) => format!(": {:.0}% of what this machine gives as many threads", share * 100.0),
                None => String::new(),
            };
            let span = profile.extent_bytes.filter(|_| finding.data.is_none()).map(size);
            format!("{code} sweeps {}{}{limit}.", span.unwrap_or(target), rate.unwrap_or_default())
        }
    }
}

/// Where the waiting is, if that is more than one function.
fn others(walk: &Walk) -> String {
    let [(_, first), rest @ ..] = walk.functions.as_slice() else { return String::new() };
    if rest.is_empty() {
        return String::new();
    }
    let named =
        rest.iter().take(MORE_FUNCTIONS).map(|(code, share)| format!("{} in {}", percent(*share), names::code(code)));
    let more =
        rest.len().checked_sub(MORE_FUNCTIONS).filter(|&more| more > 0).map(|more| format!("and in {more} more"));
    format!(": {} there, {}", percent(*first), named.chain(more).join(", "))
}

/// Whether the code is the interpreter's or the garbage collector's, which the user cannot rewrite.
fn is_runtimes_own(finding: &Finding) -> bool {
    let Some(code) = &finding.code else { return false };
    let (function, module) = (code.function.as_deref().unwrap_or_default(), code.module.as_deref().unwrap_or_default());
    match finding.runtime.platform {
        Platform::Jvm => module == "libjvm.so",
        Platform::Go => GO_COLLECTOR.iter().any(|prefix| function.starts_with(prefix)),
        Platform::Python => module.trim_start_matches("lib").starts_with("python3"),
        Platform::Native | Platform::Redis | Platform::Postgres => false,
    }
}

fn change(finding: &Finding, walk: &Walk) -> String {
    let advice = match (finding.kind, finding.runtime.platform) {
        (_, Platform::Jvm) if is_runtimes_own(finding) => {
            "This is the JVM itself, most likely its garbage collector. Keep fewer objects alive, or give it more room (-Xmn, -Xmx)."
        }
        (_, Platform::Go) if is_runtimes_own(finding) => {
            "This is the garbage collector. Keep fewer pointers in long-lived data, or let it run less often (GOGC)."
        }
        (_, Platform::Python) if is_runtimes_own(finding) => {
            "Every Python object is a hop away from its container. Keep bulk data in numpy arrays or array.array."
        }
        (Kind::PointerChasing | Kind::RandomAccess, Platform::Redis) => {
            "Every key costs Redis several misses. Keep fewer keys, by packing small values into hashes that fit a listpack."
        }
        (_, Platform::Postgres) => {
            "Have the queries touch fewer pages and rows: a covering index, CLUSTER, or narrower tables."
        }
        (Kind::ColdFields, Platform::Python) => {
            "Keep each field in an array of its own, or copy the column once with numpy.ascontiguousarray."
        }
        (Kind::ColdFields, Platform::Jvm) => "Keep the hot fields in arrays of primitives, apart from the objects.",
        (Kind::ColdFields, _) => {
            let hot = fields(walk).filter(|_| has_all_fields(walk)).unwrap_or("what the loop uses".to_owned());
            return format!("Split the struct: keep {hot} in a separate array, away from the cold fields.");
        }
        (Kind::StridedAccess, Platform::Python) => {
            "Work along the array's last axis, or store it the other way round (order='F', numpy.asfortranarray)."
        }
        (Kind::StridedAccess, _) => {
            "Swap the loops so that the inner one moves through neighbouring elements, or work in blocks, or transpose the data."
        }
        (Kind::PointerChasing, Platform::Jvm) => {
            "Take fewer hops: arrays of primitives, or maps with open addressing, in place of linked and boxed objects."
        }
        (Kind::PointerChasing, Platform::Go) => "Take fewer hops: keep values, not pointers, in slices and maps.",
        (Kind::PointerChasing, _) => {
            "Take fewer hops (an array, a pool in the order of use, wider nodes), or interleave several look-ups and prefetch each one's next step."
        }
        (Kind::RandomAccess, Platform::Native) => {
            "Sort or partition the accesses by address, shrink the data, or prefetch some iterations ahead (__builtin_prefetch)."
        }
        (Kind::RandomAccess, _) => {
            "Sort or partition the accesses by index, or shrink the data until it fits the caches."
        }
        (_, Platform::Python) => {
            "Move fewer bytes: work in place (+=, out=) or on slices that fit the caches, or use a narrower dtype."
        }
        _ => {
            "Move fewer bytes: fuse passes over the same data, work in blocks that fit the caches, or use narrower types."
        }
    };
    let threads = match (walk.profile.loop_bytes_per_second, walk.machine_bytes_per_second) {
        _ if finding.kind != Kind::BandwidthBound => String::new(),
        (Some(rate), Some(limit)) if rate >= NEAR_LIMIT * limit => " More threads will not help.".to_owned(),
        (_, Some(limit)) => format!(" More threads help only up to the machine's {:.0} GB/s.", limit / 1e9),
        (_, None) => String::new(),
    };
    format!("{advice}{threads}")
}
