//! One thread makes all the progress. The other starts requests, and reads their status.

use std::sync::mpsc::channel;
use std::time::Duration;

use rucx::{Error, Status, Worker};

pub fn main() -> Result<(), Error> {
    let worker = Worker::with_parameters(&[("devices", "lo")])?;
    let myself = worker.connect(worker.address())?;
    let (report, reports) = channel();
    worker
        .start_receive(None, Some(1), vec![0; 1 << 20])
        .on_end(move |result, buffer| {
            report
                .send(result.map(|_| buffer))
                .expect("the main thread listens");
        });
    let send = myself.start_send(1, vec![42; 1 << 20]);
    let never = worker.start_receive(None, Some(2), [0]);

    let (driven, last) = (worker.clone(), never.watch());
    let progress = std::thread::spawn(move || {
        while last.status() == Status::InProgress {
            driven.wait(Duration::from_millis(10));
        }
    });

    assert_eq!(
        reports.recv().expect("the callback runs")?,
        vec![42; 1 << 20]
    );
    while send.status() == Status::InProgress {
        std::thread::yield_now();
    }
    never.cancel();
    progress.join().expect("the thread does not panic");
    assert_eq!(never.status(), Status::Cancelled);
    println!("{send:?}\n{never:?}");
    worker.close().wait().0.map(drop)
}
