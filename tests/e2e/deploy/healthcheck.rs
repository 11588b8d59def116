//! `gpulse healthcheck`, outside a container.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::export::stores::Reserved;
use crate::languages::project::fail;
use crate::support::agent::{Agent, assert_has, eventually, gpulse, outcome};

#[test]
fn it_passes_only_while_an_agent_answers_that_it_is_well() {
    let port = Reserved::new();
    let check = |address: &str| gpulse(&["healthcheck", "--listen", address]);
    assert_has(&fail(&mut check(&port.address)), &["no agent answers at", &port.address, "GPULSE_LISTEN"]);
    assert_has(&fail(&mut check("off")), &["`--listen` is off"]);

    let agent = Agent::spawn(&mut gpulse(&["run", "--demo", "--only", "openlit", "--listen", &port.address]));
    agent.line("plugins running");
    let proxy = Reserved::new();
    let passes = || outcome(check(&port.address).env("HTTP_PROXY", format!("http://{}", proxy.address)));
    assert_eq!(eventually("the check to pass", || Some(passes()).filter(|it| it.0 == 0)).1, "ok\n");

    let stuck = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = stuck.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let mut stream = stuck.accept().unwrap().0;
        BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
        stream.write_all(b"HTTP/1.0 503 Service Unavailable\r\n\r\nthe loop is stuck\n").unwrap();
    });
    assert_has(&fail(&mut check(&address)), &["is not healthy (503", "the loop is stuck"]);
}
