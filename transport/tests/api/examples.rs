//! The examples, each of which checks its own result.

macro_rules! examples {
    ($($(#[$when:meta])? $name:ident: $path:literal,)*) => {$(
        $(#[$when])?
        #[path = $path]
        mod $name;

        $(#[$when])?
        #[test]
        fn $name() {
            crate::bounded(|| $name::main().unwrap());
        }
    )*};
}

examples! {
    active: "../../examples/active.rs",
    callers: "../../examples/callers.rs",
    closing: "../../examples/closing.rs",
    completions: "../../examples/completions.rs",
    event_loop: "../../examples/event_loop.rs",
    #[cfg(feature = "tokio")]
    futures: "../../examples/futures.rs",
    lost_peer: "../../examples/lost_peer.rs",
    memory: "../../examples/memory.rs",
    messages: "../../examples/messages.rs",
    own_memory: "../../examples/own_memory.rs",
    requests: "../../examples/requests.rs",
    stream: "../../examples/stream.rs",
    tags: "../../examples/tags.rs",
}
