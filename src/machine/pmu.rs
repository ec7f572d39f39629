//! A PMU as sysfs describes it, and how event terms become its configuration words.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use memlat_analysis::model::id_list;
use memlat_analysis::model::ids::CpuId;
use memlat_analysis::model::quantity;

use super::{Encoding, Folder};

const WORDS: [&str; 3] = ["config", "config1", "config2"];

#[derive(Clone, Debug)]
pub struct Pmu {
    pub name: String,
    /// What goes into an event's `type`.
    pub kind: u32,
    pub folder: Folder,
    cpus: Option<Vec<CpuId>>,
    cpumask: Option<Vec<CpuId>>,
    formats: OnceLock<BTreeMap<String, BitField>>,
}

/// Where a term's value goes: its lowest bit into the first of `bits`.
#[derive(Clone, Debug)]
struct BitField {
    word: usize,
    bits: Vec<u32>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EncodingError {
    #[error("the {pmu} PMU has no term {term:?}; it has {}", known.join(", "))]
    UnknownTerm { pmu: String, term: String, known: Vec<String> },
    #[error("{term}={value:#x} does not fit the {bits} bits that the {pmu} PMU has for {term}")]
    TooWide { pmu: String, term: String, value: u64, bits: usize },
    #[error("the {pmu} PMU describes {alias} as {text:?}, which is not a list of terms")]
    BadAlias { pmu: String, alias: String, text: String },
}

impl Pmu {
    pub(crate) fn read(name: &str, folder: Folder) -> Option<Self> {
        Some(Self {
            name: name.to_owned(),
            kind: folder.number("type")?,
            cpus: folder.cpus("cpus"),
            cpumask: folder.cpus("cpumask"),
            formats: OnceLock::new(),
            folder,
        })
    }

    /// The CPUs of one core type of a hybrid processor.
    pub fn cpus(&self) -> Option<&[CpuId]> {
        self.cpus.as_deref()
    }

    /// The CPUs that stand for an uncore PMU's sockets.
    pub fn cpumask(&self) -> Option<&[CpuId]> {
        self.cpumask.as_deref()
    }

    /// Whether the kernel fell back to Intel's architectural events, because it does not know the model.
    pub fn has_generic_driver(&self) -> bool {
        self.folder.text("caps/pmu_name").is_some_and(|driver| driver.starts_with("generic_arch"))
    }

    pub fn has_term(&self, term: &str) -> bool {
        self.formats().contains_key(term)
    }

    fn formats(&self) -> &BTreeMap<String, BitField> {
        self.formats.get_or_init(|| {
            let folder = self.folder.join("format");
            let listed = folder.names().into_iter().filter_map(|term| {
                let text = folder.text(&term)?;
                let (word, bits) = text.split_once(':')?;
                let bits = id_list::parse(bits).ok().filter(|bits| bits.iter().all(|&bit| bit < u64::BITS))?;
                Some((term, BitField { word: WORDS.iter().position(|&name| name == word)?, bits }))
            });
            let whole = |word: usize| (WORDS[word].to_owned(), BitField { word, bits: (0..u64::BITS).collect() });
            (0..WORDS.len()).map(whole).chain(listed).collect()
        })
    }

    /// An event of this PMU with every field zero.
    pub fn blank(&self) -> Encoding {
        Encoding::new(self.kind, 0)
    }

    /// Sets one term. It replaces what the field held, where perf would OR the two.
    pub fn set(&self, encoding: &mut Encoding, term: &str, value: u64) -> Result<(), EncodingError> {
        let Some(field) = self.formats().get(term) else {
            let known = self.formats().keys().cloned().collect();
            return Err(EncodingError::UnknownTerm { pmu: self.name.clone(), term: term.to_owned(), known });
        };
        let bits = field.bits.len();
        if (u64::BITS - value.leading_zeros()) as usize > bits {
            return Err(EncodingError::TooWide { pmu: self.name.clone(), term: term.to_owned(), value, bits });
        }
        let word = &mut encoding.config[field.word];
        for (from, &to) in field.bits.iter().enumerate() {
            *word = *word & !(1 << to) | (value >> from & 1) << to;
        }
        Ok(())
    }

    /// The event that sysfs lists under this name, if it does.
    pub fn alias(&self, alias: &str) -> Result<Option<Encoding>, EncodingError> {
        let Some(text) = self.folder.join("events").text(alias) else { return Ok(None) };
        let mut encoding = self.blank();
        for term in text.split(',') {
            let (term, value) = term.split_once('=').unwrap_or((term, "1"));
            let Ok(value) = quantity::parse_count(value) else {
                return Err(EncodingError::BadAlias { pmu: self.name.clone(), alias: alias.to_owned(), text });
            };
            self.set(&mut encoding, term.trim(), value)?;
        }
        Ok(Some(encoding))
    }
}
