fn main() {
    // Each framework closes its own handle to the library, and datatypes keep its destructors.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
