//! Two source plugins: `gadget` gives a GPU from a file, and `scrape` reads series whose labels are never used twice.

use crate::fleet::server::Server;
use crate::metrics::node::Node;
use crate::sources::configure_gadget;
use crate::support::plugins::place;

pub fn configure(node: &Node, server: &Server) {
    node.write("rows/.keep", "");
    node.write("text/README", "");
    turn_over(node, server, 0);
    configure_gadget(node, "gadget", "columns = ['name:text', 'load:number']");
    let url = server.url("/metrics");
    let folder = node.path("text").display().to_string();
    let grants = format!("grants = ['{url}', 'file:{folder}']\nlimits.read_time = '60s'");
    node.configure("scrape", &format!("urls = ['{url}']\nfolders = ['{folder}']\n{grants}"));
}

pub fn turn_over(node: &Node, server: &Server, number: u32) {
    let device =
        format!("gpu acme-0 vendor=acme utilization=0.5 power=100 temperature=40 energy={number} process.count=0");
    place(&node.path("rows"), "all", format!("{device}\nrack r{number} name=r{number} load=1"));
    let text = format!("# TYPE requests gauge\nrequests{{run=\"{number}\"}} 1\n");
    place(&node.path("text"), "job.prom", &text);
    server.publish("/metrics", text.as_bytes());
}

pub fn set_trap(node: &Node, is_set: bool) {
    place(&node.path("rows"), "trap", if is_set { "trap" } else { "" });
}
