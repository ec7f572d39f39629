//! Where results and messages go.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use itertools::Itertools;
use memlat_analysis::Recording;
use memlat_analysis::query::table::Table;
use memlat_reports::escape::printable;
use memlat_reports::json::Extras;
use memlat_reports::text::Page;
use tempfile::NamedTempFile;

use crate::error::Misuse;

/// The mode of a file that holds addresses.
pub const PRIVATE: u32 = 0o600;
/// The mode of any other file, before the umask.
pub const ORDINARY: u32 = 0o666;
/// A file with one of these is expected to have that format.
const TELLING_EXTENSIONS: &str = "arrow bz2 csv data doc docx eps folded gif gz html jpeg jpg json jsonl mlat ndjson ods \
    parquet pdf png pprof ps sqlite svg tar tiff toml tsv webp xls xlsx xml xz yaml yml zip zst";
/// Text under one of these surprises nobody.
const TEXT_EXTENSIONS: [&str; 3] = ["txt", "log", "out"];

/// Writes a message to stderr. A closed stderr must not end a recording, so failure is ignored.
pub fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", message.to_string().lines().map(printable).join("\n"));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Csv,
}

#[derive(Clone, Debug, clap::Args)]
pub struct OutputArgs<F: ValueEnum + Send + Sync + 'static = Format> {
    /// How to write the result [default: by the extension of OUT, else text]
    #[arg(long, ignore_case = true)]
    pub format: Option<F>,
    /// Write the result to this file
    #[arg(short, long, value_name = "OUT")]
    pub output: Option<PathBuf>,
}

/// The format that a file's extension names.
pub fn format_of<F: ValueEnum>(path: &Path) -> Option<F> {
    F::from_str(path.extension()?.to_str()?, true).ok()
}

/// The format that a file's extension leads a reader to expect.
pub fn promised_format(path: &Path) -> Option<&'static str> {
    TELLING_EXTENSIONS.split(' ').find(|known| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(known)))
}

impl<F: ValueEnum + Copy + Send + Sync> OutputArgs<F> {
    /// The format that the option or the extension names.
    pub fn chosen(&self) -> Option<F> {
        self.format.or_else(|| format_of(self.output.as_ref()?))
    }

    /// Refuses a file whose extension promises what the command cannot write.
    pub fn open(&self) -> Result<Sink> {
        if let (None, Some(promised)) = (self.chosen(), self.output.as_deref().and_then(promised_format)) {
            let formats =
                F::value_variants().iter().filter_map(|format| Some(format.to_possible_value()?.get_name().to_owned()));
            bail!(Misuse(format!("this command writes {}, not .{promised}; name another file", formats.format(", "))));
        }
        if let (None, Some(path)) = (self.chosen(), &self.output)
            && path.extension().is_some_and(|own| !TEXT_EXTENSIONS.iter().any(|text| own.eq_ignore_ascii_case(text)))
        {
            say(format_args!("memlat: {} will hold text; --format chooses another format", path.display()));
        }
        Sink::open(self.output.as_deref(), ORDINARY)
    }
}

impl OutputArgs {
    pub fn format(&self) -> Format {
        self.chosen().unwrap_or(Format::Text)
    }

    /// Writes one result: `text` lays it out for people, and `data` gives it as rows for programs.
    pub fn emit<'a>(&self, text: impl FnOnce(&mut Page), data: impl FnOnce() -> (Table<'a>, Extras)) -> Result<()> {
        self.open()?.emit(self.format(), text, data)
    }
}

/// An output that is known to be writable. A file appears, whole, only when it is finished.
pub struct Sink {
    file: File,
    name: String,
    pending: Option<(NamedTempFile, PathBuf)>,
}

impl Sink {
    /// The file at `path`, or stdout. It never replaces a recording.
    pub fn open(path: Option<&Path>, mode: u32) -> Result<Self> {
        let name = path.unwrap_or(Path::new("-")).display();
        let refusal = || Misuse(format!("{name} is a recording, and would be lost; name another output"));
        ensure!(!path.is_some_and(Recording::is_at), refusal());
        Self::replacing(path, mode)
    }

    /// The same, whatever is there.
    pub fn replacing(path: Option<&Path>, mode: u32) -> Result<Self> {
        let Some(path) = path.filter(|path| *path != Path::new("-")) else {
            return Self::stream(io::stdout(), "standard output");
        };
        let name = path.display().to_string();
        let open = || -> io::Result<_> {
            if let Some(file) = open_device(path)? {
                return Ok((file, None));
            }
            let temporary = create_beside(path, mode)?;
            Ok((temporary.as_file().try_clone()?, Some((temporary, path.to_owned()))))
        };
        let (file, pending) = open().with_context(|| format!("cannot write {name}"))?;
        Ok(Self { file, name, pending })
    }

    /// Standard output or standard error.
    pub fn stream(stream: impl AsFd, name: &str) -> Result<Self> {
        Ok(Self { file: stream.as_fd().try_clone_to_owned()?.into(), name: name.to_owned(), pending: None })
    }

    /// An empty page as wide as the terminal that this writes to.
    pub fn page(&self) -> Page {
        let size = self.file.is_terminal().then(|| terminal_size::terminal_size_of(&self.file)).flatten();
        Page::new(size.map(|(width, _)| width.0.into()))
    }

    /// See [`OutputArgs::emit`].
    pub fn emit<'a>(
        self,
        format: Format,
        text: impl FnOnce(&mut Page),
        data: impl FnOnce() -> (Table<'a>, Extras),
    ) -> Result<()> {
        let mut page = self.page();
        self.write(|out| match format {
            Format::Text => {
                text(&mut page);
                write!(out, "{page}")
            }
            Format::Json => {
                let (table, extras) = data();
                memlat_reports::json::write(out, table, &extras)
            }
            Format::Csv => memlat_reports::csv::write(out, data().0),
        })
    }

    /// Gives the file its name now, for output that is read while it grows.
    pub fn put_in_place(mut self) -> Result<Self> {
        if let Some((temporary, path)) = self.pending.take() {
            temporary.persist(path).with_context(|| format!("cannot write {}", self.name))?;
        }
        Ok(self)
    }

    /// Writes the whole content, then puts the file in place.
    pub fn write<E>(self, content: impl FnOnce(&mut (dyn Write + Send)) -> Result<(), E>) -> Result<()>
    where
        anyhow::Error: From<E>,
    {
        let write = || -> Result<()> {
            let mut out = BufWriter::with_capacity(1 << 16, &self.file);
            content(&mut out)?;
            out.flush().context("the last write failed")
        };
        write().with_context(|| format!("cannot write {}", self.name))?;
        self.put_in_place().map(drop)
    }
}

/// Opens `path` if it is a pipe or a device such as /dev/null, which a rename would destroy.
pub fn open_device(path: &Path) -> io::Result<Option<File>> {
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let Ok(kind) = fs::symlink_metadata(path).map(|metadata| metadata.file_type()) else { return Ok(None) };
    // Only the system's own links are followed. Any other could have been planted, and is replaced.
    let is_system_link = is_system_link(path);
    if kind.is_dir() {
        Err(io::ErrorKind::IsADirectory.into())
    } else if is_system_link || kind.is_char_device() || kind.is_fifo() {
        let flags = if is_system_link { 0 } else { libc::O_NOFOLLOW };
        File::options().append(true).custom_flags(flags).open(path).map(Some)
    } else {
        Ok(None)
    }
}

/// Whether it is a link such as /dev/stderr.
pub fn is_system_link(path: &Path) -> bool {
    path.is_symlink() && matches!(path.parent().and_then(Path::to_str), Some("/dev" | "/dev/fd" | "/proc/self/fd"))
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// A new file in the folder of `path`, to be renamed to it. Under sudo it belongs to the caller.
pub fn create_beside(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let create = |name: &Path| File::options().read(true).write(true).create_new(true).mode(mode).open(name);
    let file = tempfile::Builder::new().prefix(".memlat-").make_in(folder_of(path), create)?;
    let caller = |name| std::env::var(name).ok()?.parse().ok();
    if file.as_file().metadata()?.uid() == 0 && caller("SUDO_UID").is_some() {
        // Some file systems have no owners; the result is still worth having.
        let _ = fchown(file.as_file(), caller("SUDO_UID"), caller("SUDO_GID"));
    }
    Ok(file)
}
