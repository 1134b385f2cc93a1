//! For tests of what belongs to the whole process: its threads and its limits.

use std::{env, process::Command, thread};

const MARK: &str = "WEIRLINE_TEST_ALONE";

/// Runs the calling test again in a process of its own, after the shell commands in `setup`.
/// There it runs `body`.
pub fn alone(setup: &str, body: impl FnOnce()) {
    if env::var_os(MARK).is_some() {
        return body();
    }
    let output = Command::new("sh")
        .args(["-ec", &format!("{setup}\nexec \"$0\" --exact \"$1\"")])
        .arg(env::current_exe().unwrap())
        .arg(thread::current().name().expect("a test's thread has its name"))
        .env(MARK, "1")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains(" 1 passed"), "{text}\n{output:?}");
}
