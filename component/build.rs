fn main() {
    // Each framework closes its own handle to the library, but datatypes keep its destructors, and
    // rebound imports its routines.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
