//! Tagged messages to a worker whose address is known. One of them is a column of a matrix.

use rucx::{Datatype, Error, Typed, Worker};

const THIS_HOST: &[(&str, &str)] = &[("devices", "lo")];
const QUESTION: u32 = 1;
const ANSWER: u32 = 2;

pub fn main() -> Result<(), Error> {
    let server = Worker::with_parameters(THIS_HOST)?;
    // Between processes this would go through a file, a pipe or a job launcher.
    let address = server.address().to_vec();

    let client = std::thread::spawn(move || {
        let client = Worker::with_parameters(THIS_HOST)?;
        let server = client.connect(&address)?;
        let matrix = [1, 2, 3, 4, 5, 6, 7, 8, 9];
        server.send(QUESTION, &Typed(matrix, Datatype::new(3, Some(1..2))?))?;
        let mut sum = [0];
        client.receive(Some(&server), Some(ANSWER), &mut sum)?;
        Ok::<_, Error>(sum[0])
    });

    let mut numbers = [0; 100];
    let question = server.receive(None, Some(QUESTION), &mut numbers)?;
    let asker = server.endpoint(question.from.expect("a receive names its sender"));
    asker.send(ANSWER, &[numbers[..question.len].iter().sum::<u8>()])?;

    let sum = client.join().expect("the client does not panic")?;
    assert_eq!(sum, 2 + 5 + 8);
    println!("the middle column adds up to {sum}");
    Ok(())
}
