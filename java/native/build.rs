fn main() {
    // The JVM unloads a library with its class loader, although a worker's threads may still run in it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
