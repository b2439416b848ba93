//! Requests as futures.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use rucx::{CompletionQueue, Link, Status};
use tokio::runtime::{Builder, Runtime};
use tokio::time::timeout;

use crate::{between_workers, bounded, pair, random_bytes};

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

#[test]
fn tasks_of_one_thread_exchange_messages_in_one_runtime_after_another() {
    between_workers(|link| {
        let ([a, b], data) = (pair(link, &[]), random_bytes(1 << 20));
        let stopped = runtime();
        for runtime in [&stopped, &runtime(), &runtime()] {
            runtime.block_on(async {
                let queue = CompletionQueue::new(&b.worker);
                (0..3).for_each(|tag| {
                    queue.push(
                        tag,
                        b.worker.start_receive(None, Some(tag), vec![0; data.len()]),
                    )
                });
                for tag in (0..3).rev() {
                    let send = tokio::spawn(a.peer.start_send(tag, data.clone()));
                    let (key, result, got) = queue.pop().await;
                    assert!(key == tag && result.unwrap().tag == tag && got == data);
                    send.await.unwrap().0.unwrap();
                }
            });
        }
        assert_eq!(a.peer.link(), Some(link));
    });
}

#[test]
fn a_future_is_polled_again_only_when_its_request_has_ended() {
    bounded(|| {
        let ([a, b], mut polls) = (pair(Link::Shm, &[]), 0);
        let mut receive = b.worker.start_receive(None, None, [0]);
        let sender = std::thread::spawn(move || {
            std::thread::sleep(Duration::from_millis(100));
            a.peer.send(0, &[7])
        });
        let runtime = runtime();
        let task = runtime.spawn(std::future::poll_fn(move |context| {
            polls += 1;
            Pin::new(&mut receive)
                .poll(context)
                .map(|(_, got)| (got, polls))
        }));
        let (got, polls) = runtime.block_on(task).unwrap();
        assert!(got == [7] && polls <= 2, "{polls}");
        sender.join().unwrap().unwrap();
    });
}

#[test]
fn a_dropped_receive_takes_no_later_message_and_a_dropped_send_goes_on() {
    between_workers(|link| {
        let ([a, b], data, briefly) = (
            pair(link, &[]),
            random_bytes(1 << 20),
            Duration::from_millis(5),
        );
        runtime().block_on(async {
            let receive = b.worker.start_receive(None, None, vec![0; data.len()]);
            let watch = receive.watch();
            assert!(timeout(briefly, receive).await.is_err());
            assert!(
                timeout(briefly, a.peer.start_send(0, data.clone()))
                    .await
                    .is_err()
            );
            assert!(
                b.worker
                    .start_receive(None, None, vec![0; data.len()])
                    .await
                    .1
                    == data
            );
            assert_eq!(watch.status(), Status::Cancelled);
        });
    });
}

#[test]
fn outside_tokio_a_future_makes_the_progress_itself() {
    bounded(|| {
        let ([a, b], context) = (
            pair(Link::Shm, &[]),
            &mut Context::from_waker(Waker::noop()),
        );
        let mut receive = b.worker.start_receive(None, None, [0]);
        assert!(Pin::new(&mut receive).poll(context).is_pending());
        a.peer.send(0, &[7]).unwrap();
        while !matches!(
            Pin::new(&mut receive).poll(context),
            Poll::Ready((Ok(_), [7]))
        ) {}
        assert!(matches!(receive.status(), Status::Done(_)));
    });
}
