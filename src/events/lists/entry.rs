//! One object of a list, and the event or metric that it describes.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use itertools::iproduct;
use memlat_analysis::model::quantity;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};

use crate::events::syntax::{EventTerm, parse_terms};
use crate::events::{Definition, Metric, MetricOrigin, Scale};

/// Fields that are a term under another name.
const TERMS: [(&str, &str); 12] = [
    ("CounterMask", "cmask"),
    ("Invert", "inv"),
    ("EdgeDetect", "edge"),
    ("AnyThread", "any"),
    ("Equal", "eq"),
    ("PortMask", "ch_mask"),
    ("FCMask", "fc_mask"),
    ("RdWrMask", "rdwrmask"),
    ("EnAllCores", "enallcores"),
    ("EnAllSlices", "enallslices"),
    ("SliceId", "sliceid"),
    ("ThreadMask", "threadmask"),
];

/// Units whose PMU is not `uncore_` and the unit in lower case.
const PMUS: [(&str, &str); 9] = [
    ("cbo", "uncore_cbox"),
    ("sbo", "uncore_sbox"),
    ("qpi ll", "uncore_qpi"),
    ("upi ll", "uncore_upi"),
    ("imph-u", "uncore_arb"),
    ("ncu", "uncore_clock"),
    ("dfpmc", "amd_df"),
    ("umcpmc", "amd_umc"),
    ("l3pmc", "amd_l3"),
];

/// The event and umask by which Linux knows the first fixed counters. Lists number those counters inconsistently.
const FIXED: [(&str, (u64, u64)); 5] = [
    ("INST_RETIRED.ANY", (0xc0, 0)),
    ("CPU_CLK_UNHALTED.THREAD", (0x3c, 0)),
    ("CPU_CLK_UNHALTED.THREAD_ANY", (0x3c, 0)),
    ("CPU_CLK_UNHALTED.CORE", (0x3c, 0)),
    ("CPU_CLK_UNHALTED.REF", (0, 3)),
];
const UNCORE_FIXED: (u64, u64) = (0xff, 0);

/// An object's fields. Their text is borrowed from the file where it has no escapes.
pub(super) struct Entry<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

#[derive(serde::Deserialize)]
#[serde(untagged)]
enum JsonScalar<'a> {
    #[serde(borrow)]
    Text(Cow<'a, str>),
    Other(serde_json::Value),
}

impl<'a> JsonScalar<'a> {
    fn text(self) -> Cow<'a, str> {
        match self {
            Self::Text(text) => text,
            Self::Other(serde_json::Value::Bool(set)) => if set { "1" } else { "0" }.into(),
            Self::Other(value) => value.to_string().into(),
        }
    }
}

impl<'a, 'de: 'a> Deserialize<'de> for Entry<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields;

        impl<'de> Visitor<'de> for Fields {
            type Value = Entry<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object that describes an event or a metric")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                let mut fields = Vec::with_capacity(24);
                while let Some((name, value)) = map.next_entry::<JsonScalar, JsonScalar>()? {
                    fields.push((name.text(), value.text()));
                }
                Ok(Entry(fields))
            }
        }
        deserializer.deserialize_map(Fields)
    }
}

fn term(name: &'static str, value: u64) -> EventTerm {
    EventTerm { name: name.into(), value: Some(value) }
}

impl Entry<'_> {
    fn text(&self, field: &str) -> Option<&str> {
        let text = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(field))?.1.trim();
        Some(text).filter(|text| !["", "null", "na"].iter().any(|absent| text.eq_ignore_ascii_case(absent)))
    }

    fn is(&self, field: &str, value: &str) -> bool {
        self.text(field).is_some_and(|text| text.eq_ignore_ascii_case(value))
    }

    /// 0 if absent. Of `0xB7, 0xBB` the first will do, since the kernel moves an event to the other by itself.
    fn number(&self, field: &str) -> Result<u64, String> {
        match self.text(field).and_then(|text| text.split(',').next()) {
            None | Some("0" | "0x00") => Ok(0),
            Some(first) => {
                quantity::parse_count(first).map_err(|_| format!("{field} is {first:?}, which is not a number"))
            }
        }
    }

    /// The field's number moved up by so many bits.
    fn shifted(&self, field: &str, bits: u32) -> Result<u64, String> {
        self.number(field)?.checked_mul(1 << bits).ok_or_else(|| format!("{field} is too large"))
    }

    pub fn name(&self) -> &str {
        self.text("EventName").or(self.text("MetricName")).unwrap_or("without a name")
    }

    fn description(&self) -> String {
        self.text("BriefDescription").or(self.text("PublicDescription")).unwrap_or_default().to_owned()
    }

    fn scale(&self) -> Result<Option<Scale>, String> {
        let parse = |text| Scale::parse(text).ok_or_else(|| format!("ScaleUnit {text:?} does not start with a number"));
        self.text("ScaleUnit").map(parse).transpose()
    }

    fn pmu(&self, core_pmu: &str) -> String {
        match self.text("Unit").map(str::to_lowercase) {
            None => core_pmu.to_owned(),
            Some(unit) if unit.starts_with("cpu") => unit,
            Some(unit) => PMUS
                .iter()
                .find(|known| known.0 == unit)
                .map_or_else(|| format!("uncore_{unit}"), |known| known.1.to_owned()),
        }
    }

    fn event_and_umask(&self, name: &str) -> Result<(u64, u64), String> {
        if let Some((_, fixed)) = FIXED.iter().find(|(fixed, _)| fixed.eq_ignore_ascii_case(name)) {
            return Ok(*fixed);
        }
        if self.is("Counter", "fixed") && self.number("EventCode")? == 0 {
            return Ok(UNCORE_FIXED);
        }
        // perf leaves out a field that is zero, but an event with none of these has lost its encoding.
        if ["EventCode", "UMask", "Counter", "Unit"].iter().all(|field| self.text(field).is_none()) {
            return Err("it has no EventCode".to_owned());
        }
        // Where there are port and class masks, UMaskExt only repeats them.
        let has_masks = self.number("PortMask")? != 0 || self.number("FCMask")? != 0;
        let extension = if has_masks { 0 } else { self.shifted("UMaskExt", 8)? };
        Ok((self.number("EventCode")? | self.shifted("ExtSel", 8)?, self.number("UMask")? | extension))
    }

    pub fn event(&self, core_pmu: &str) -> Result<Option<Definition>, String> {
        // Intel gives free-running counters no encoding. Linux names them in sysfs.
        let Some(name) = self.text("EventName").filter(|_| !self.is("CounterType", "freerun")) else { return Ok(None) };
        let (event, umask) = self.event_and_umask(name)?;
        let mut terms = vec![term("event", event), term("umask", umask)];
        for (field, name) in TERMS {
            terms.push(term(name, self.number(field)?));
        }
        if self.number("MSRIndex")? != 0 {
            terms.push(term("config1", self.number("MSRValue")?));
        }
        if self.is("Filter", "filter1") {
            // Linux takes a box's second filter register from the upper half of config1.
            terms.push(term("config1", self.shifted("FILTER_VALUE", 32)?));
        }
        terms.retain(|term| term.value != Some(0));
        if let Some(filter) = self.text("Filter").filter(|filter| filter.contains('=')) {
            terms.extend(parse_terms(filter).map_err(|error| format!("Filter: {error}"))?);
        }
        let (name, pmu) = (name.to_owned(), self.pmu(core_pmu));
        Ok(Some(Definition { name, pmu, terms, scale: self.scale()?, description: self.description() }))
    }

    pub fn metric(&self, core_pmu: &str, file: &Arc<PathBuf>) -> Result<Option<Metric>, String> {
        let Some(name) = self.text("MetricName") else { return Ok(None) };
        let groups = self.text("MetricGroup").unwrap_or_default().split(';').filter(|group| !group.is_empty());
        Ok(Some(Metric {
            name: name.to_owned(),
            groups: groups.map(str::to_owned).collect(),
            expression: self.text("MetricExpr").ok_or("it has no MetricExpr")?.to_owned(),
            scale: self.scale()?.unwrap_or(Scale::unit("")),
            description: self.description(),
            pmu: Some(self.pmu(core_pmu)).filter(|pmu| pmu.starts_with("cpu_")),
            origin: MetricOrigin::List(file.clone()),
            is_extra: false,
            checks: &[],
        }))
    }
}

/// Every request of an offcore matrix with every response, as `OFFCORE_RESPONSE.REQUEST.RESPONSE`.
pub(super) fn offcore_matrix(entries: &[Entry]) -> Result<Vec<Definition>, String> {
    /// Intel's largest matrix has some 30 of each.
    const LONGEST_SIDE: usize = 256;
    let side = |field| {
        let named = entries.iter().filter_map(|entry| Some((entry.text(field)?, entry)));
        let side = named
            .map(|(name, entry)| Ok((name, entry.number("MATRIX_VALUE")?, entry.text("DESCRIPTION").unwrap_or(name))));
        side.collect::<Result<Vec<_>, String>>()
    };
    let (requests, responses) = (side("MATRIX_REQUEST")?, side("MATRIX_RESPONSE")?);
    if requests.len().max(responses.len()) > LONGEST_SIDE {
        return Err(format!("its matrix has more than {LONGEST_SIDE} requests or responses"));
    }
    // Some files give the responses already in their place above the 16 bits of the request.
    let shift = if responses.iter().all(|response| response.1 & 0xffff == 0) { 0 } else { 16 };
    let combine = |(request, response): (&(&str, u64, &str), &(&str, u64, &str))| Definition {
        name: format!("OFFCORE_RESPONSE.{}.{}", request.0, response.0),
        pmu: "cpu".to_owned(),
        terms: vec![term("event", 0xb7), term("umask", 1), term("config1", request.1 | response.1 << shift)],
        scale: None,
        description: format!("{}: {}", request.2, response.2),
    };
    Ok(iproduct!(&requests, &responses).map(combine).collect())
}
