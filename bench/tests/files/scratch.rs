//! A folder to run the command in.

use std::{
    fs,
    io::Write,
    path::PathBuf,
    process::{Child, Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With `content` in the file `in`.
    pub fn with(content: impl AsRef<[u8]>) -> Self {
        let scratch = Self::new();
        scratch.write("in", content);
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn append(&self, name: &str, content: &str) {
        let mut file = fs::File::options().append(true).open(self.path(name)).unwrap();
        file.write_all(content.as_bytes()).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The values of a file of JSON Lines.
    pub fn json(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// `line` is split at white space.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_weirline"));
        command.args(line.split_whitespace()).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// Standard output and standard error of a command that succeeds.
    #[track_caller]
    pub fn both(&self, line: &str) -> (String, String) {
        texts(self.command(line).output().unwrap(), 0)
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> String {
        self.both(line).0
    }

    /// Asserts that the command ends with `status`, and a message that has all of `parts`.
    #[track_caller]
    pub fn fails(&self, line: &str, status: i32, parts: &[&str]) {
        let (_, message) = texts(self.command(line).output().unwrap(), status);
        assert!(
            parts.iter().all(|part| message.contains(part)),
            "{parts:?} are not all in: {message}"
        );
    }

    /// Starts a command whose standard input stays open.
    pub fn spawn(&self, line: &str) -> Running {
        let mut command = self.command(line);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Running(Some(command.spawn().unwrap()))
    }

    /// Starts a command whose standard error goes to the file `messages`.
    #[cfg(unix)]
    pub fn spawn_noting(&self, line: &str, messages: &str) -> Running {
        let messages = fs::File::create(self.path(messages)).unwrap();
        Running(Some(self.command(line).stderr(messages).spawn().unwrap()))
    }

    /// Waits until the file ends with `text`.
    #[track_caller]
    pub fn wait_for(&self, name: &str, text: &str) {
        assert!(
            eventually(|| self.read(name).ends_with(text)),
            "{name} holds {:?}",
            self.read(name)
        );
    }
}

/// Whether `is_done` comes true within a minute.
pub fn eventually(mut is_done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_done() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(1));
    }
    true
}

#[track_caller]
pub fn texts(output: Output, status: i32) -> (String, String) {
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{err}");
    (out, err)
}

/// A command that is killed if its test fails.
pub struct Running(Option<Child>);

impl Running {
    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) {
        self.child().stdin.as_mut().unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn signal(&mut self, name: &str) {
        let kill = format!("kill -{name} {}", self.child().id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn has_exited(&mut self) -> bool {
        self.child().try_wait().unwrap().is_some()
    }

    /// Closes standard input and waits for the end.
    pub fn output(mut self) -> Output {
        self.0.take().unwrap().wait_with_output().unwrap()
    }

    /// Waits, with standard input open, for the command to end with `status`.
    #[track_caller]
    pub fn ends(mut self, status: i32) -> (String, String) {
        // Backtraces can be longer than a pipe holds.
        let pipe = self.child().stderr.take().unwrap();
        let messages = thread::spawn(|| std::io::read_to_string(pipe).unwrap());
        assert!(eventually(|| self.has_exited()));
        texts(Output { stderr: messages.join().unwrap().into(), ..self.output() }, status)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            drop((child.kill(), child.wait()));
        }
    }
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}
