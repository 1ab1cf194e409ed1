//! A mock HTTP server for Ollama, SPARC or a webhook.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

/// 24 bytes, in base64.
pub const WEBHOOK_SECRET: &str = "c2VjcmV0LXNlY3JldC1zZWNyZXQtMTIz";

#[derive(Debug, Clone)]
pub struct RecordedRequest {
    pub path: String,
    headers: Vec<(String, String)>,
    pub body: String,
    pub json: Value,
}

impl RecordedRequest {
    pub fn get_header(&self, name: &str) -> &str {
        self.headers.iter().find(|(field, _)| field.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value)
    }

    /// True if the reply must be a sentence of a pattern, as for a question.
    pub fn is_sentence_request(&self) -> bool {
        self.json["format"]["pattern"].is_string()
    }

    pub fn is_findings_request(&self) -> bool {
        self.json["format"]["type"] == "array"
    }

    pub fn list_tool_results(&self) -> Vec<&Value> {
        self.json["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool").collect()
    }
}

#[derive(Clone)]
pub enum Reply {
    Status(u16, String),
    WithHeader(u16, &'static str, String),
    Hang,
}

pub fn build_status_reply(status_code: u16) -> Reply {
    Reply::Status(status_code, String::new())
}

pub fn build_json_reply(body: Value) -> Reply {
    Reply::Status(200, body.to_string())
}

pub fn build_tool_call_reply(tool_calls: &[(&str, Value)]) -> Reply {
    let tool_calls: Vec<Value> = tool_calls
        .iter()
        .map(|(name, arguments)| json!({"function": {"name": name, "arguments": arguments}}))
        .collect();
    build_json_reply(json!({"message": {"role": "assistant", "content": "", "tool_calls": tool_calls}, "done": true}))
}

pub fn build_text_reply(content: &str) -> Reply {
    build_json_reply(json!({"message": {"role": "assistant", "content": content}, "done": true}))
}

pub fn build_sentence_reply(sentence: &str) -> Reply {
    build_text_reply(&json!(sentence).to_string())
}

pub struct MockServer {
    pub url: String,
    requests: Arc<Mutex<Vec<RecordedRequest>>>,
    server: Arc<tiny_http::Server>,
}

impl MockServer {
    pub fn start(mut handler: impl FnMut(&RecordedRequest) -> Reply + Send + 'static) -> Self {
        let server = Arc::new(tiny_http::Server::http("127.0.0.1:0").unwrap());
        let requests = Arc::<Mutex<Vec<RecordedRequest>>>::default();
        let mock_server = Self {
            url: format!("http://{}", server.server_addr()),
            requests: Arc::clone(&requests),
            server: Arc::clone(&server),
        };
        std::thread::spawn(move || {
            let mut unanswered_requests = Vec::new();
            for mut request in server.incoming_requests() {
                let Ok(request_body) = std::io::read_to_string(request.as_reader()) else { continue };
                let headers = request
                    .headers()
                    .iter()
                    .map(|header| (header.field.to_string(), header.value.to_string()))
                    .collect();
                let recorded_request = RecordedRequest {
                    path: request.url().to_owned(),
                    headers,
                    json: serde_json::from_str(&request_body).unwrap_or_default(),
                    body: request_body,
                };
                requests.lock().unwrap().push(recorded_request.clone());
                let build_response = |status, body| tiny_http::Response::from_string(body).with_status_code(status);
                match handler(&recorded_request) {
                    Reply::Status(status, body) => drop(request.respond(build_response(status, body))),
                    Reply::WithHeader(status, name, value) => {
                        drop(
                            request.respond(
                                build_response(status, String::new())
                                    .with_header(tiny_http::Header::from_bytes(name, value).unwrap()),
                            ),
                        );
                    }
                    Reply::Hang => unanswered_requests.push(request),
                }
            }
        });
        mock_server
    }

    /// Starts a mock Ollama that reports every model as installed and passes other requests to `chat_handler`.
    pub fn start_ollama(mut chat_handler: impl FnMut(&RecordedRequest) -> Reply + Send + 'static) -> Self {
        Self::start(move |request| {
            if request.path == "/api/show" {
                build_json_reply(json!({"capabilities": ["completion", "tools"]}))
            } else {
                chat_handler(request)
            }
        })
    }

    pub fn list_requests(&self, path: &str) -> Vec<RecordedRequest> {
        self.requests.lock().unwrap().iter().filter(|request| request.path == path).cloned().collect()
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        self.server.unblock();
    }
}
