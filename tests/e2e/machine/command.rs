//! `gpulse readings` itself.

use super::readings::{command, read};
use super::rig::Rig;
use crate::nvidia::fake::Card;
use crate::support::agent::gpulse;

#[test]
fn the_table_has_units_and_reasons() {
    let rig = Rig::with(vec![Card::h100().with("power", 71_500)]);
    let output = rig.attach(&mut gpulse(&["readings", "--columns", "gpu.power,gpu.fan.rpm"])).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("  power    71.5 W") && text.contains("  fan.rpm  absent: "), "{text}");
}

#[test]
fn sensitive_columns_are_left_out_unless_asked_for() {
    let rig = Rig::with(vec![Card::h100()]);
    let (sample, _) = read(rig.attach(&mut command(&["--columns", "process"])));
    let process = &sample.rows("process")[0];
    let columns: Vec<_> = process.values.keys().chain(process.absent.keys()).map(String::as_str).collect();
    assert!(columns.contains(&"name") && !columns.contains(&"command_line") && !columns.contains(&"user"));
}

#[test]
fn a_column_that_cannot_be_given_is_an_error_with_its_fix() {
    for (pattern, fix) in [("gpu.temprature", "`gpu.temperature`"), ("process.command_line", "`--sensitive`")] {
        let output = command(&["--columns", pattern]).output().unwrap();
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains(fix), "{output:?}");
    }
}

#[test]
fn a_column_that_is_not_due_costs_no_driver_call() {
    let rig = Rig::new(1);
    read(&mut rig.command("gpu.utilization"));
    assert_eq!(rig.fake.calls("nvmlDeviceGetUtilizationRates"), 2);
    let repeated = rig.fake.all_calls().into_keys().filter(|name| name.contains("Power") || name.contains("Processes"));
    assert_eq!(repeated.count(), 0);
}
