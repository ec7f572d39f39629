//! The sentences of `memlat annotate`.

use itertools::Itertools;
use memlat_analysis::analyses::annotate::{FunctionAnnotation, NoMatch, SampleUsage, SourceState, TypeAnnotation};
use memlat_analysis::analyses::summary::About;
use memlat_analysis::model::quantity::{counted, percent};
use memlat_analysis::query::Sums;

use super::names;
use super::shares;

pub const NO_BINARY: &str = "Only the sampled instructions are listed, because the binary was not found. If you have it, \
                             name its folder with --symbols.";

/// `41.2% of the CPU time (812 samples)`.
fn cost(usage: &SampleUsage, total: &Sums, about: &About) -> String {
    let whole = match total.has_latency() {
        true => "latency of the sampled loads",
        false => shares::operations(about.source),
    };
    let narrowed = if about.terms.is_empty() { "" } else { " that --where leaves" };
    format!(
        "{} of the {whole}{narrowed} ({})",
        percent(usage.cost.cost_share(total)),
        counted(usage.cost.samples, "sample")
    )
}

pub fn function_headline(annotation: &FunctionAnnotation, about: &About) -> String {
    let function = annotation
        .function
        .as_deref()
        .map_or("A function without a name".to_owned(), |name| format!("`{}`", names::short(name)));
    let module = annotation.module.as_ref().map(|module| format!(" in {module}")).unwrap_or_default();
    format!("{function}{module} has {}", cost(&annotation.usage, &annotation.total, about))
}

pub fn type_headline(annotation: &TypeAnnotation, about: &About) -> String {
    format!(
        "`{}` is {} in {}, and has {}",
        annotation.name,
        counted(annotation.size, "byte"),
        counted(annotation.cache_lines(), "cache line"),
        cost(&annotation.usage, &annotation.total, about)
    )
}

/// What a reader must know about a source file's text.
pub fn source_warning(state: SourceState) -> Option<&'static str> {
    match state {
        SourceState::Changed => Some("This file has changed since the binary was built, so its text is not shown."),
        SourceState::Newer => {
            Some("This file is newer than the binary. If it has changed, the text is not that of these lines.")
        }
        SourceState::Unverified => {
            Some("There is no telling whether this file has changed since the binary was built.")
        }
        SourceState::Missing => {
            Some("This file is missing. If the source is elsewhere, name its folder with --source-dir.")
        }
        _ => None,
    }
}

/// Why there is no `what`, a function or a type, to annotate.
pub fn no_match(error: &NoMatch, what: &str, wanted: Option<&str>) -> String {
    let wanted = wanted.unwrap_or_default();
    match error {
        NoMatch::NothingSampled if what == "type" => {
            "no sample has a type\n  types come from debug information\n  try: build with -g, or name the folder of the debug files with --symbols".to_owned()
        }
        NoMatch::NothingSampled => format!("no sample has a {what} with a name"),
        NoMatch::Unknown(costliest) => {
            format!("no sample is at a {what} named {wanted:?}\n  the costliest are: {}", costliest.iter().join(", "))
        }
        NoMatch::Ambiguous(names) => format!("{wanted:?} fits more than one {what}\n  name one of: {}", names.iter().join(", ")),
    }
}
