//! A queue gives requests back in the order in which they end, and waits have timeouts.

use std::time::Duration;

use rucx::{CompletionQueue, Error, ErrorKind, Worker};

const BRIEFLY: Duration = Duration::from_millis(5);

pub fn main() -> Result<(), Error> {
    let worker = Worker::with_parameters(&[("devices", "lo")])?;
    let (myself, queue) = (
        worker.connect(worker.address())?,
        CompletionQueue::new(&worker),
    );
    for (tag, name) in [(1, "first"), (2, "second"), (3, "never")] {
        queue.push(name, worker.start_receive(None, Some(tag), [0]));
    }
    myself.send(2, &[20])?;
    myself.send(1, &[10])?;

    let mut ended = Vec::new();
    while let Some((name, result, [byte])) = queue.pop_timeout(BRIEFLY) {
        result?;
        ended.push((name, byte));
    }
    assert_eq!(ended, [("second", 20), ("first", 10)]);
    println!("{ended:?}");

    let late = worker.receive_timeout(None, Some(4), &mut [0], BRIEFLY);
    assert_eq!(late.map_err(|error| error.kind()), Err(ErrorKind::TimedOut));

    let request = worker.start_receive(None, Some(5), [0]);
    let request = request.wait_timeout(BRIEFLY).expect_err("nothing was sent");
    myself.send(5, &[50])?;
    assert_eq!(request.wait().1, [50]);
    Ok(())
}
