//! The examples, each of which checks its own result.

macro_rules! examples {
    ($($name:ident: $path:literal,)*) => {$(
        #[path = $path]
        mod $name;

        #[test]
        fn $name() {
            crate::bounded(|| $name::main().unwrap());
        }
    )*};
}

examples! {
    event_loop: "../../examples/event_loop.rs",
    lost_peer: "../../examples/lost_peer.rs",
    memory: "../../examples/memory.rs",
    messages: "../../examples/messages.rs",
    requests: "../../examples/requests.rs",
    stream: "../../examples/stream.rs",
}
