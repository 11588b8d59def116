//! Settings as people write and save them.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};

/// The text of a settings file: UTF-8, or UTF-16 as Windows tools save it, with any line ending.
pub fn decode_text(bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        let line = text.chars().take_while(|c| !matches!(c, '\u{fffd}' | '\0')).filter(|c| *c == '\n').count() + 1;
        bail!("line {line} is not UTF-8 text; save the file as UTF-8");
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A duration such as `30s`, `5m` or `250ms`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // `5M` would be five months.
        Err(_) => humantime::parse_duration(&text.trim().to_lowercase()).ok(),
    };
    parsed.ok_or_else(|| anyhow!("`{text}` is not a duration; write it like `30s`, `5m` or `250ms`, or as seconds"))
}

/// A size such as `64MiB` or `1GB`. A bare number is bytes.
pub fn parse_size(text: &str) -> Result<u64> {
    let size = text.trim().parse::<bytesize::ByteSize>();
    size.map(|size| size.0)
        .map_err(|_| anyhow!("`{text}` is not a size; write it like `64MiB` or `512KiB`, or as bytes"))
}

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        strsim::jaro_winkler(&word, &candidate) + strsim::normalized_damerau_levenshtein(&word, &candidate)
    };
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
