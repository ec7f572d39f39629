//! `memlat annotate`.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use memlat_analysis::analyses::annotate::{FunctionAnnotation, SourceOptions, TypeAnnotation};
use memlat_analysis::analyses::summary::About;
use memlat_reports::schema::RecordingJson;
use memlat_reports::{json, text, wording};
use serde_json::json;

use super::input::InputArgs;
use crate::output::OutputArgs;

const EXAMPLES: &str = "\
Examples:
  # The function whose loads and stores cost the most
  memlat annotate
  memlat annotate --function dictFind
  # A struct's layout, with each field's loads and stores
  memlat annotate --type dictEntry";

/// Show the cost beside a function's source and instructions, or beside a type's fields
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// The function, with all that was inlined into it [default: the costliest]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// Show a type's layout instead: this one, or without a name the costliest
    #[arg(long = "type", value_name = "NAME", conflicts_with = "function")]
    type_name: Option<Option<String>>,
    /// Also look in DIR for source files
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<()> {
    if let Some(folder) = args.source_dir.iter().find(|folder| !folder.is_dir()) {
        bail!("--source-dir: {} is not a folder", folder.display());
    }
    let (sink, format) = (args.input.open_output(&args.output)?, args.output.format());
    args.input.with_scan(|scan| {
        let about = About::new(scan);
        let recording = || ("recording", json!(RecordingJson::new(&about)));
        if let Some(name) = &args.type_name {
            let found = TypeAnnotation::new(scan, name.as_deref())
                .map_err(|error| anyhow!(wording::annotate::no_match(&error, "type", name.as_deref())))?;
            let extras = || {
                let unplaced = ("samples_without_field", json!(found.unplaced.cost.samples));
                vec![recording(), ("type", json!(found.name)), ("type_size", json!(found.size)), unplaced]
            };
            return sink.emit(
                format,
                |page| text::annotate::layout(page, &found, &about),
                || (found.table(), extras()),
            );
        }
        let options = SourceOptions { reads_files: true, folders: args.source_dir.clone() };
        let found = FunctionAnnotation::new(scan, args.function.as_deref(), &options)
            .map_err(|error| anyhow!(wording::annotate::no_match(&error, "function", args.function.as_deref())))?;
        let extras = || {
            let sources = found.sources.iter().map(|file| json!({"file": file.path, "state": file.state.to_string()}));
            vec![
                recording(),
                ("function", json!(found.function)),
                ("module", json!(found.module)),
                ("has_binary", json!(found.has_binary)),
                ("sources", sources.collect()),
                ("lines", json::rows(found.line_table())),
            ]
        };
        sink.emit(format, |page| text::annotate::function(page, &found, &about), || (found.table(), extras()))
    })
}
