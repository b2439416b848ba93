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
    active: "../../transport/examples/active.rs",
    callers: "../../transport/examples/callers.rs",
    closing: "../../transport/examples/closing.rs",
    completions: "../../transport/examples/completions.rs",
    event_loop: "../../transport/examples/event_loop.rs",
    futures: "../../transport/examples/futures.rs",
    lost_peer: "../../transport/examples/lost_peer.rs",
    memory: "../../transport/examples/memory.rs",
    messages: "../../transport/examples/messages.rs",
    own_memory: "../../transport/examples/own_memory.rs",
    requests: "../../transport/examples/requests.rs",
    stream: "../../transport/examples/stream.rs",
    tags: "../../transport/examples/tags.rs",
}
