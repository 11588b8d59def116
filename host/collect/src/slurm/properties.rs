//! Property tests of the files that a prolog writes.

use std::collections::BTreeSet;
use std::fs;

use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;

use super::job_files::read;
use crate::seeded;

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn jobs_and_their_details_are_read_back_with_any_line_ending(
        devices in btree_map("[0-7](\\.[1-9])?", btree_set("[1-9][0-9]{0,6}(_[0-9]|\\+[0-9])?", 0..4), 0..5),
        (user, account) in ("[a-z][a-z0-9.=é]{0,9}", "[a-z]{0,4}"),
        end in "( |\t)?(\n|\r\n|\n\n)",
    ) {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("jobs")).unwrap();
        for (device, jobs) in &devices {
            fs::write(folder.path().join(device), jobs.iter().map(|job| job.clone() + &end).collect::<String>()).unwrap();
            // The prolog's unfinished copy.
            fs::write(folder.path().join(format!("{device}.new")), "999999999").unwrap();
        }
        let jobs: BTreeSet<_> = devices.values().flatten().collect();
        for job in &jobs {
            let details = format!("account={account}{end}username=other{end}user={user}{job}{end}");
            fs::write(folder.path().join("jobs").join(job), details).unwrap();
        }

        let files = read(folder.path(), &BTreeSet::new()).unwrap();
        for (device, jobs) in &devices {
            prop_assert!(files.devices[device].iter().eq(jobs));
        }
        prop_assert!(files.records.keys().eq(jobs));
        for (job, record) in files.records {
            let account = Some(account.clone()).filter(|it| !it.is_empty());
            prop_assert_eq!([record.user, record.account, record.partition], [Some(format!("{user}{job}")), account, None]);
        }
    }

    #[test]
    fn any_line_of_squeue_gives_finite_times_and_amounts(
        fields in vec("(RUNNING|mem=|cpu=|gres/shard=|[-:,G]|[0-9]{1,3}|1e308|nan){0,4}", 8),
    ) {
        super::fuzz::texts(format!("7|{}", fields.join("|")).as_bytes());
    }

    #[test]
    fn no_line_hides_another_job_or_leads_out_of_the_folder(
        noise in vec("(\\.\\./|secret|/|[0-9]{1,40}|\0|\\PC){0,5}", 0..6),
    ) {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("jobs")).unwrap();
        fs::write(folder.path().join("secret"), "user=leaked").unwrap();
        fs::write(folder.path().join("0"), [&noise[..], &["42".into()], &noise].concat().join("\n")).unwrap();
        let records = read(folder.path(), &BTreeSet::new()).unwrap().records;
        prop_assert!(records.contains_key("42"));
        for (job, record) in records {
            prop_assert!(record.user.is_none() && !job.contains(['/', '.', '\0']));
        }
    }
}
