//! An OTLP receiver that checks each export and keeps none, and has outages when it is told to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

use super::counters::SeenCounters;
use super::wire::counters;

#[derive(Clone, Copy)]
pub enum Outage {
    Busy,
    HangsUp,
    Silent,
}

#[derive(Default)]
pub struct Books {
    pub outage: Option<Outage>,
    pub counters: SeenCounters,
    /// How many connections are open, and how many times the webhook has been called.
    pub connections: u64,
    pub webhook_calls: u64,
    pub exports: u64,
    pub turned_away: u64,
    /// The latest count of the plugin `witness`.
    pub ticks: f64,
}

/// Starts it, and gives its URL.
pub fn start() -> (String, Arc<Mutex<Books>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let books = Arc::<Mutex<Books>>::default();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let kept = books.clone();
    std::thread::spawn(move || {
        for (stream, books) in listener.incoming().flatten().zip(std::iter::repeat(kept)) {
            std::thread::spawn(move || {
                books.lock().connections += 1;
                let _ = converse(&stream, &books);
                books.lock().connections -= 1;
            });
        }
    });
    (url, books)
}

fn converse(mut stream: &TcpStream, books: &Mutex<Books>) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
        let Some(length) = head.iter().find_map(|line| line.strip_prefix("content-length: ")) else { return Ok(()) };
        let mut body = vec![0; length.parse().unwrap()];
        reader.read_exact(&mut body)?;
        let outage = books.lock().outage;
        books.lock().turned_away += u64::from(outage.is_some());
        let status = match outage {
            Some(Outage::Busy) => 503,
            Some(Outage::HangsUp) => return Ok(()),
            Some(Outage::Silent) => return reader.read(&mut [0]).map(drop),
            None => 200,
        };
        if status == 200 && head[0].contains("/v1/metrics") {
            books.lock().take(&body);
        }
        books.lock().webhook_calls += u64::from(status == 200 && head[0].contains("/webhook"));
        stream.write_all(format!("HTTP/1.1 {status} \r\ncontent-length: 0\r\n\r\n").as_bytes())?;
    }
}

impl Books {
    fn take(&mut self, body: &[u8]) {
        let counters = counters(body);
        if let Some((_, ticks)) = counters.iter().rfind(|(series, _)| series.starts_with("witness.ticks")) {
            self.exports += 1;
            self.ticks = *ticks;
        }
        self.counters.enter(counters);
    }
}
