//! Counts, sizes and times as people type and read them.

use std::time::Duration;

use itertools::Itertools;

/// Text that is not the quantity it should be.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct BadQuantity {
    text: String,
    expected: &'static str,
}

fn refuse(text: &str, expected: &'static str) -> BadQuantity {
    BadQuantity { text: text.to_owned(), expected }
}

/// A whole number: `4000`, `4_000`, `4k`, `1.5M` or `0x1f`.
pub fn parse_count(text: &str) -> Result<u64, BadQuantity> {
    parse_scaled(text, 1000, &[""]).ok_or_else(|| refuse(text, "a whole number such as 4000, 4k or 0x1f"))
}

/// A size in bytes. `4k`, `4KB` and `4 KiB` are all 4096, as they are to the kernel.
pub fn parse_size(text: &str) -> Result<u64, BadQuantity> {
    parse_scaled(text, 1024, &["ib", "b", ""]).ok_or_else(|| refuse(text, "a size such as 4096, 64k or 2MiB"))
}

fn parse_scaled(text: &str, step: u64, endings: &[&str]) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase().replace('_', "");
    if let Some(digits) = text.strip_prefix("0x") {
        return u64::from_str_radix(digits, 16).ok();
    }
    let text = endings.iter().find_map(|ending| text.strip_suffix(ending))?;
    let (number, scale) = (1..)
        .zip(['k', 'm', 'g', 't'])
        .find_map(|(power, prefix)| Some((text.strip_suffix(prefix)?, step.pow(power))))
        .unwrap_or((text, 1));
    let (whole, fraction) = number.trim().split_once('.').unwrap_or((number.trim(), ""));
    let scaled = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(scale.into())?;
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    scaled.is_multiple_of(divisor).then_some(scaled / divisor)?.try_into().ok()
}

/// A time: `2s`, `500ms`, `1m 30s`, or a bare number of seconds.
pub fn parse_time(text: &str) -> Result<Duration, BadQuantity> {
    let lower = text.trim().to_lowercase();
    let time = match lower.strip_suffix('s').unwrap_or(&lower).trim_end().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => sum_of_units(&lower),
    };
    // Times are added to each other and to the clock as 64-bit nanoseconds.
    time.filter(|time| time.as_nanos() < 1 << 61).ok_or_else(|| refuse(text, "a time such as 2s, 500ms or 1m"))
}

/// Adds the parts itself, because humantime panics on some sums that overflow.
fn sum_of_units(text: &str) -> Option<Duration> {
    let parts = text.as_bytes().chunk_by(|a, b| !a.is_ascii_alphabetic() || b.is_ascii_alphabetic());
    let times = parts.map(|part| humantime::parse_duration(str::from_utf8(part).ok()?).ok());
    times.reduce(|sum, time| sum?.checked_add(time?))?
}

/// `1,234,567`.
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",")
}

/// `1 sample`, `2,000 samples`.
pub fn counted(number: u64, noun: &str) -> String {
    let ending = match (number, noun.ends_with('s')) {
        (1, _) => "",
        (_, true) => "es",
        (_, false) => "s",
    };
    format!("{} {noun}{ending}", count(number))
}

/// `512 MiB`, `1.5 GiB`.
pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string().replace(".0 ", " ")
}

/// `31.4%`. A share that is not zero never reads as zero.
pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.0005 { "<0.1%".to_owned() } else { format!("{:.1}%", share * 100.0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_read_as_typed() {
        for text in ["10000", "10k", " 10 K ", "10_000", "0.01M", "0x2710"] {
            assert_eq!(parse_count(text), Ok(10_000), "{text}");
        }
        for text in ["", "k", "-1", "1.5", "10,000", "1e99", "99999999999999999999"] {
            assert!(parse_count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_binary() {
        for text in ["4096", "4k", "4KB", "4 KiB", "4096b"] {
            assert_eq!(parse_size(text), Ok(4096), "{text}");
        }
    }

    #[test]
    fn times_default_to_seconds() {
        for text in ["1.5", "1.5s", "1500MS", "1.5000000000000002s", "1s 500ms", "1 s500000µs"] {
            assert_eq!(parse_time(text), Ok(Duration::from_millis(1500)), "{text}");
        }
        for text in ["-1", "nan", "soon", "", "1e30", "18446744073709551615s 1000ms"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn figures_are_written_for_reading() {
        assert_eq!(count(1_234_567), "1,234,567");
        assert_eq!(counted(2, "process"), "2 processes");
        assert_eq!(size(512 << 20), "512 MiB");
        assert_eq!(percent(0.0001), "<0.1%");
    }
}
