//! Text that others wrote: it stays text, and what a mapper removes is gone.

use super::browser::Tab;
use super::node;
use crate::support::agent::{assert_has, eventually, get};
use crate::support::plugins::{place, wasm};

/// Without spaces, so that it is one argument of a command line.
const MARKUP: &str = r#""><img/src=x/onerror=alert(1)><script>alert(2)</script><b/id=injected>&amp;"#;

#[test]
fn a_dropped_plugin_appears_and_markup_stays_text() {
    let node = node(&format!("train {MARKUP}"));
    let running = node.run(&["--only", "hardware,processes,mine,broken", "--host-name", MARKUP]);
    let mut tab = Tab::open(&running.address);
    tab.shows("#gpu-0 .command", &[MARKUP]);
    assert_eq!(tab.text("[data-plugin=mine] .metric"), "");

    node.configure("mine", &format!("gauges = ['team.answer']\nvalue = 42\nlabel = '{MARKUP}'"));
    place(&node.path("plugins"), "mine.wasm", wasm("tally"));
    tab.shows("[data-plugin=mine][open]", &["Running", "team.answer42", &format!("label={MARKUP}")]);
    tab.shows("#events", &["Plugin mine: loaded"]);

    // It fails on each instance's third tick, in words of the setting's.
    node.configure("broken", &format!("does = '{MARKUP}'"));
    place(&node.path("plugins"), "broken.wasm", wasm("rogue"));
    tab.shows("[data-plugin=broken][open]", &["Quarantined", "Last error", MARKUP]);
    tab.shows("#overview", &["The plugin broken is quarantined"]);
    tab.shows("#events", &[MARKUP]);

    assert_eq!(tab.each(".host", "textContent"), [MARKUP]);
    assert_eq!(tab.each("#injected, body script, body img:not(.brand img)", "outerHTML"), [""; 0]);

    // Had the script a flaw, the browser would still refuse.
    let policy = "fetch('.').then((reply) => reply.headers.get('content-security-policy'))";
    let policy = tab.ask("evaluate", policy).to_string();
    assert_has(&policy, &["default-src 'none'", "script-src 'self';", "require-trusted-types-for 'script'"]);
    assert!(!policy.contains("unsafe"));
    assert_eq!(get(&running.address, "/page/nothing.js").unwrap().0, 404);
}

#[test]
fn what_a_mapper_removes_is_gone_from_the_past_too() {
    let mut node = node("train --dataset private-notes");
    let running = node.run(&["--only", "attributes,hardware,health,processes"]);
    let mut tab = Tab::open(&running.address);
    tab.shows("#gpu-0", &["alice", "private-notes"]);
    node.fake.gpu(0, |gpu| gpu.xid(13));
    tab.shows("#events", &["Xid 13", "alice"]);

    let removed = ["alice", "private-notes", "hw.power"];
    let data = "/page/data?history=hw.power,process.gpu.info,process.gpu.memory.usage";
    let served = || [data, "/plugins"].map(|path| get(&running.address, path).unwrap().1);
    assert_has(&served()[0], &removed);
    assert_has(&served()[1], &["hw.power", "hw.temperature"]);

    node.configure(
        "attributes",
        "[[rules]]\naction = 'drop-attribute'\nkey = ['user.*', 'process.owner*', 'process.command_line']\n\
         [[rules]]\naction = 'drop'\nmetrics = 'hw.power'\n",
    );
    tab.shows("#events", &["Plugin attributes: swapped", "Since the mappers changed"]);
    tab.shows("#gpu-0", &["Owner unknown", "PID 700", "90%"]);
    node.fake.gpu(0, |gpu| gpu.xid(31));
    tab.shows("#events", &["Xid 31"]);
    eventually("the metrics that stay", || served()[1].contains("hw.temperature").then_some(()));
    for text in served().into_iter().chain([tab.markup()]) {
        assert!(removed.iter().all(|word| !text.contains(word)), "{text}");
    }
    assert_eq!(tab.each("#gpu-0 [data-key=Power] .line", "getAttribute('d')"), [""]);
}
