//! A fuzz target: `gres.conf`, the prolog's records, and the lines of `squeue`.

use super::gres::Gres;
use super::record::Record;
use super::status::{Status, is_job_id};

pub fn texts(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    let gres = Gres::parse(&text, "a1");
    for kind in ["shard", "mps"] {
        assert!(gres.shares_per_gpu(kind, Some(0), Some(&text)).is_none_or(|count| count > 0.0 && count.is_finite()));
    }
    let record = Record::parse(&text, "7");
    for status in [record.at_start.clone(), record.at_end.clone(), Status::parse(&text, "7")].into_iter().flatten() {
        assert!(is_job_id(&status.display_id));
        let shares = status.shares.map(|(_, count)| count);
        let numbers = [status.start, status.end, status.used, status.cpus, status.memory, shares];
        assert!(numbers.into_iter().flatten().all(|number| number.is_finite() && number >= 0.0), "{status:?}");
    }
    assert_eq!(Record::parse(&text.replace('\n', "\r\n"), "7"), record);
}
