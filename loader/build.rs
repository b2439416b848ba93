fn main() {
    // Each framework closes its own handle to the library, and the build that it loads keeps using the structs.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
