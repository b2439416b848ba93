fn main() {
    // A preloaded library's constructor otherwise runs after those of the program's libraries,
    // which may register fork handlers of their own.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,initfirst");
}
