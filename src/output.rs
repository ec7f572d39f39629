//! Where results and messages go.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;
use itertools::Itertools;
use memlat_analysis::table::Table;
use memlat_reports::json::Extras;
use memlat_reports::text::{Page, printable};
use tempfile::NamedTempFile;

/// The mode of a file that holds addresses.
pub const PRIVATE: u32 = 0o600;
/// The mode of any other file, before the umask.
pub const ORDINARY: u32 = 0o666;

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

impl<F: ValueEnum + Copy + Send + Sync> OutputArgs<F> {
    /// The format that the option or the extension names.
    pub fn chosen(&self) -> Option<F> {
        self.format.or_else(|| format_of(self.output.as_ref()?))
    }
}

impl OutputArgs {
    pub fn format(&self) -> Format {
        self.chosen().unwrap_or(Format::Text)
    }

    /// Writes one result: `text` lays it out for people, and `data` gives it as rows for programs.
    pub fn emit<'a>(&self, text: impl FnOnce(&mut Page), data: impl FnOnce() -> (Table<'a>, Extras)) -> Result<()> {
        Sink::open(self.output.as_deref(), ORDINARY)?.emit(self.format(), text, data)
    }
}

/// An output that is known to be writable. A file appears, whole, only when it is finished.
pub struct Sink {
    file: File,
    name: String,
    pending: Option<(NamedTempFile, PathBuf)>,
}

impl Sink {
    /// The file at `path`, or stdout.
    pub fn open(path: Option<&Path>, mode: u32) -> Result<Self> {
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

    /// Writes the whole content, then puts the file in place.
    pub fn write<E>(self, content: impl FnOnce(&mut (dyn Write + Send)) -> Result<(), E>) -> Result<()>
    where
        anyhow::Error: From<E>,
    {
        let Self { file, name, pending } = self;
        let write = || -> Result<()> {
            let mut out = BufWriter::with_capacity(1 << 16, file);
            content(&mut out)?;
            out.flush().context("the last write failed")?;
            pending.map_or(Ok(()), |(temporary, path)| temporary.persist(path).map(drop).context("renaming failed"))
        };
        write().with_context(|| format!("cannot write {name}"))
    }
}

/// Opens `path` if it is a pipe or a device such as /dev/null, which a rename would destroy.
pub fn open_device(path: &Path) -> io::Result<Option<File>> {
    let Ok(kind) = fs::symlink_metadata(path).map(|metadata| metadata.file_type()) else { return Ok(None) };
    // Only the system's own links are followed. Any other could have been planted, and is replaced.
    let folder = path.parent().and_then(Path::to_str);
    let is_system_link = kind.is_symlink() && matches!(folder, Some("/dev" | "/dev/fd" | "/proc/self/fd"));
    if kind.is_dir() {
        Err(io::ErrorKind::IsADirectory.into())
    } else if is_system_link || kind.is_char_device() || kind.is_fifo() {
        let flags = if is_system_link { 0 } else { libc::O_NOFOLLOW };
        File::options().append(true).custom_flags(flags).open(path).map(Some)
    } else {
        Ok(None)
    }
}

/// A new file in the folder of `path`, to be renamed to it. Under sudo it belongs to the caller.
pub fn create_beside(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let create = |name: &Path| File::options().read(true).write(true).create_new(true).mode(mode).open(name);
    let file = tempfile::Builder::new().prefix(".memlat-").make_in(folder, create)?;
    let caller = |name| std::env::var(name).ok()?.parse().ok();
    if file.as_file().metadata()?.uid() == 0 && caller("SUDO_UID").is_some() {
        // Some file systems have no owners; the result is still worth having.
        let _ = fchown(file.as_file(), caller("SUDO_UID"), caller("SUDO_GID"));
    }
    Ok(file)
}
