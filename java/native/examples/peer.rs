//! The Rust program that the jar's `RustPeerTest` talks to: `peer listen|address|dial PORT`.
//!
//! Each round is a tagged message, and as many bytes in the stream, in an active message and behind
//! a key. It answers each in kind, with the bytes reversed. An empty tagged message ends it.

use std::error::Error;
use std::io;
use std::sync::mpsc;
use std::time::Duration;

use rucx::{Delivery, Fill, Tag, Tags, Worker};

const QUESTION: u16 = 7;
const ANSWER: u16 = 8;
const KEY: u32 = 3;
/// Java puts this much before the key proper.
const KEY_PREFIX: usize = 16;
const LONGEST: usize = 8 << 20;

fn reversed(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().rev().copied().collect()
}

fn serve(worker: &Worker) -> Result<(), Box<dyn Error>> {
    let (arrivals, questions) = mpsc::channel();
    worker.set_handler(QUESTION, move |message| drop(arrivals.send(message)));
    let mut buffer = vec![0; LONGEST];
    let mut regions = Vec::new();
    loop {
        let tagged = worker.receive(None, Tags::ANY, &mut buffer)?;
        if tagged.len == 0 {
            return Ok(());
        }
        let java = worker.endpoint(tagged.from.expect("a receive names its sender"));
        let bytes = &mut buffer[..tagged.len];
        java.send(Tag(!tagged.full_tag), &reversed(bytes))?;

        java.stream().receive(bytes, Fill::All)?;
        java.stream().send(&reversed(bytes))?;

        let question = loop {
            match questions.try_recv() {
                Ok(question) => break question,
                Err(_) => worker.wait(Duration::from_secs(1)),
            };
        };
        let (asker, header) = (question.sender().clone(), question.header().to_vec());
        let (fetched, data) = question.fetch(vec![0; tagged.len]).wait();
        fetched?;
        let answer = asker.start_send_active(ANSWER, &header, reversed(&data), Delivery::Auto);
        answer.wait().0?;

        let mut key = [0; 1024];
        let len = worker.receive(Some(&java), Some(KEY), &mut key)?.len;
        java.open(&key[KEY_PREFIX..len])?.get(0, bytes)?;
        let region = worker.register_buffer(reversed(bytes))?;
        java.send(KEY, region.key())?;
        regions.push(region);
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    // A test that is killed must leave no process behind.
    std::thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        std::process::exit(1);
    });
    let worker = Worker::new()?;
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["listen"] => {
            let mut listener = worker.listen("127.0.0.1:0")?;
            println!("port {}", listener.local_addr().port());
            listener.accept()?;
        }
        ["address"] => println!("address {:?}", worker.address()),
        ["dial", port] => drop(worker.dial(("127.0.0.1", port.parse()?))?),
        _ => return Err("usage: peer listen|address|dial PORT".into()),
    }
    serve(&worker)
}
