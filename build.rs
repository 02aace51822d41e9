//! Links the `taskloom` binary at a fixed address.
//!
//! Every live actor has two helper processes, which are this binary started again. As a
//! position-independent executable each would have to relocate all of its tables, matrix-sdk's too,
//! and so would hold a private copy of them. `docs/performance.md` has the cost. The stack, the
//! heap and shared libraries still get random addresses.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=TASKLOOM_PIE");
    let links_dynamically =
        !std::env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default().contains("crt-static");
    if links_dynamically && std::env::var_os("TASKLOOM_PIE").is_none() {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
