//! An echo server and its client as tasks on one thread of tokio's. It needs the feature `tokio`.

use std::io;
use std::time::Duration;

use rucx::{Dial, Endpoint, Error, Fill, Listener, Worker};

const THIS_HOST: &[(&str, &str)] = &[("devices", "lo")];

async fn echo(client: Endpoint) -> Result<(), Error> {
    loop {
        let (read, mut bytes) = client
            .stream()
            .start_receive(vec![0; 4096], Fill::Any)
            .await;
        bytes.truncate(read?.len);
        if bytes.is_empty() {
            return client.close().await.0.map(drop);
        }
        client.stream().start_send(bytes).await.0?;
    }
}

async fn serve(mut listener: Listener) -> Result<(), Error> {
    loop {
        tokio::spawn(echo(listener.next_caller().await?.accept()?));
    }
}

async fn talk() -> io::Result<()> {
    let listener = Worker::with_parameters(THIS_HOST)?.listen("127.0.0.1:0")?;
    let port = listener.local_addr();
    tokio::spawn(serve(listener));

    let stream = Worker::with_parameters(THIS_HOST)?
        .start_dial(port, &Dial::default())?
        .stream();
    let mut answer = stream.start_receive([0; 5], Fill::All);
    // Awaiting a reference leaves the request as it is when the time is up.
    let early = tokio::time::timeout(Duration::from_millis(5), &mut answer).await;
    assert!(early.is_err());

    stream.start_send(b"hello").await.0?;
    let (result, text) = answer.await;
    assert_eq!((result?.len, &text), (5, b"hello"));
    println!("{}", String::from_utf8_lossy(&text));
    Ok(stream.finish().await.0.map(drop)?)
}

pub fn main() -> io::Result<()> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(talk())
}
