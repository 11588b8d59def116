//! Targets of `tests/fuzz`: the state directory's files, source plugins' patterns, and spreadsheets.

use crate::inputs::Pattern;
use crate::setting_files::spreadsheet;
use crate::state_format::{Saved, content, header};

pub fn state_files(data: &[u8]) {
    if let Ok(found) = content(data) {
        assert_eq!([&header(found), found].concat(), data);
    }
    assert_eq!(content(&[&header(data), data].concat()).unwrap(), data);
    if let Ok(saved) = postcard::from_bytes::<Saved>(data) {
        assert_eq!(postcard::from_bytes(&postcard::to_stdvec(&saved).unwrap()), Ok(saved));
    }
}

pub fn patterns(data: &[u8]) {
    let Ok(pattern) = Pattern::parse(&String::from_utf8_lossy(data)) else { return };
    assert!(pattern.covers(&pattern));
    match &pattern {
        Pattern::Url(url) => assert!(gpulse_net::is_loopback(url)),
        Pattern::Files(glob) => {
            assert!(glob.texts().all(|name| name != ".." && !name.contains('/')));
            assert_eq!(Pattern::parse(&pattern.to_string()).unwrap(), pattern);
        }
    }
}

pub fn spreadsheets(data: &[u8]) {
    let Ok(text) = gpulse_config::decode_text(data) else { return };
    let rows = spreadsheet::rows(&text).unwrap_or_default();
    assert!(rows.iter().all(|row| !row.is_empty() && row.keys().eq(rows[0].keys())));
}
