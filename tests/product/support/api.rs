//! Runs `serve`, and sends it requests over a plain socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::ChildGuard;
use super::environment::TestEnvironment;

pub const API_TOKEN: &str = "a-token-for-the-tests";
pub const STRIPE_SECRET: &str = "whsec_for_the_tests";

pub fn build_payment(id: &str) -> Value {
    json!({"txn_id": id, "customer_id": "C1", "at": "2026-12-14T10:00:00Z", "amount": "12.50", "currency": "EUR"})
}

/// Returns `record` with the members of `changes`.
pub fn merge_json(mut record: Value, changes: Value) -> Value {
    record.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    record
}

pub struct ApiServer {
    pub process: ChildGuard,
    pub address: String,
}

pub fn build_serve_command(env: &TestEnvironment, args: &[&str]) -> Command {
    let mut command = env.build_command(&[&["serve"], args].concat());
    command.env("TRIAGEDESK_API_TOKEN", API_TOKEN).env("TRIAGEDESK_STRIPE_SECRET", STRIPE_SECRET);
    command
}

impl ApiServer {
    /// Returns once the server listens, on a free port.
    pub fn start(env: &TestEnvironment, args: &[&str]) -> Self {
        let mut command = build_serve_command(env, &[&["--listen", "127.0.0.1:0"], args].concat());
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let (mut lines, mut output) =
            (BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok), String::new());
        let ready_line = lines.by_ref().inspect(|line| output += line).find(|line| line.starts_with("Listening on "));
        let ready_line = ready_line.unwrap_or_else(|| panic!("serve did not start: {output}"));
        std::thread::spawn(move || lines.for_each(|line| eprintln!("serve: {line}")));
        let address = ready_line.split_once("://").unwrap().1.split_once(". ").unwrap().0.to_owned();
        Self { process: ChildGuard(process), address }
    }

    pub fn connect(&self) -> ApiConnection {
        ApiConnection::open(&self.address).unwrap()
    }

    pub fn post(&self, path: &str, body: &Value) -> ApiReply {
        self.connect().send("POST", path, body.to_string().as_bytes()).unwrap()
    }

    pub fn get(&self, path: &str) -> ApiReply {
        self.connect().send("GET", path, b"").unwrap()
    }
}

#[derive(Debug)]
pub struct ApiReply {
    pub status: u16,
    /// In lower case.
    pub headers: String,
    pub body: String,
}

impl ApiReply {
    #[track_caller]
    pub fn parse_json(&self, expected_status: u16) -> Value {
        assert_eq!(self.status, expected_status, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}

pub struct ApiConnection {
    pub stream: BufReader<TcpStream>,
    /// Header lines, each ending in CRLF.
    pub headers: String,
}

impl ApiConnection {
    pub fn open(address: &str) -> std::io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        Ok(Self { stream: BufReader::new(stream), headers: format!("Authorization: Bearer {API_TOKEN}\r\n") })
    }

    pub fn send(&mut self, method: &str, path: &str, body: &[u8]) -> std::io::Result<ApiReply> {
        let head =
            format!("{method} {path} HTTP/1.1\r\nHost: test\r\n{}Content-Length: {}\r\n\r\n", self.headers, body.len());
        self.stream.get_mut().write_all(&[head.as_bytes(), body].concat())?;
        self.read_reply()
    }

    pub fn read_reply(&mut self) -> std::io::Result<ApiReply> {
        let mut headers = String::new();
        while !headers.ends_with("\r\n\r\n") {
            if self.stream.read_line(&mut headers)? == 0 {
                return Err(std::io::ErrorKind::UnexpectedEof.into());
            }
        }
        headers.make_ascii_lowercase();
        let length = headers.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap_or(0)];
        self.stream.read_exact(&mut body)?;
        Ok(ApiReply { status: headers[9..12].parse().unwrap(), headers, body: String::from_utf8(body).unwrap() })
    }
}
