//! The layers that docs/architecture.md describes.

use std::fs;
use std::path::Path;

use memlat_layers::{circles, upward_imports};

#[track_caller]
fn check(source: &str, layers: &[&[&str]]) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(source);
    let (circles, upward) = (circles(&source), upward_imports(&source, layers));
    assert!(circles.is_empty() && upward.is_empty(), "in circles: {circles:#?}\nupwards: {upward:#?}");
}

#[test]
fn the_analysis_crate_is_one_way() {
    check("analysis/src", &[&["model"], &["format"], &["resolve"], &["recording"], &["query"], &["analyses"]]);
}

#[test]
fn the_reports_crate_is_one_way() {
    let data: &[&str] = &["counts", "escape", "probe", "trial"];
    check("reports/src", &[data, &["wording"], &["csv", "json", "text"], &["charts", "export", "schema"], &["html"]]);
}

#[test]
fn the_command_is_one_way() {
    let base: &[&str] = &["error", "output", "shrunk_files", "machine", "kernel", "events", "workload"];
    check(
        "src",
        &[base, &["count", "probe", "record", "scenarios"], &["doctor", "top", "trial"], &["commands"], &["cli"]],
    );
}

#[test]
fn a_circle_is_found_through_folders_and_re_exports() {
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join("circle");
    let files = [
        ("lib.rs", "mod high; mod low; pub use high::Top;"),
        ("high.rs", "use crate::low::inner::Base; pub struct Top;"),
        ("low/mod.rs", "pub mod inner; #[cfg(test)] mod tests { use crate::high::Top; }"),
        ("low/inner.rs", "pub struct Base; fn make() -> crate::Top { crate::Top }"),
    ];
    fs::create_dir_all(source.join("low")).unwrap();
    files.iter().for_each(|(name, text)| fs::write(source.join(name), text).unwrap());
    assert_eq!(circles(&source), ["high uses low::inner", "low::inner uses high"]);
    assert_eq!(upward_imports(&source, &[&["low"], &["high"]]), ["low::inner uses high"]);
}

#[test]
fn a_folders_own_file_can_close_a_circle() {
    let source = Path::new(env!("CARGO_TARGET_TMPDIR")).join("parent");
    let files = [
        ("lib.rs", "mod folder;"),
        ("folder/mod.rs", "mod child; pub struct Shared; fn call() { child::work() }"),
        ("folder/child.rs", "use super::Shared; pub fn work() {}"),
    ];
    fs::create_dir_all(source.join("folder")).unwrap();
    files.iter().for_each(|(name, text)| fs::write(source.join(name), text).unwrap());
    assert_eq!(circles(&source), ["folder uses folder::child", "folder::child uses folder"]);
}
