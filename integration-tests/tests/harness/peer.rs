//! One `axml serve` process, and HTTP requests to it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};

use super::{PATIENCE, Ran, Site, eventually};

/// It is killed when dropped, and stops by itself if the test process dies.
pub struct Peer<'a> {
    pub name: String,
    pub dir: PathBuf,
    pub url: String,
    pub token: String,
    site: &'a Site,
    process: Child,
    agent: ureq::Agent,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status < 300, "{self:?}");
        self.body
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl<'a> Peer<'a> {
    pub(super) fn start(site: &'a Site, name: &str, options: &[&str]) -> Self {
        let (process, url, token) = launch(site, name, &[&["--name", name], options].concat());
        Self { name: name.to_owned(), dir: site.path().join(name), url, token, site, process, agent: agent() }
    }

    /// Ends the process as a crash would.
    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    /// Kills the process if it runs, and starts it again from its folder alone.
    pub fn restart(&mut self) {
        self.kill();
        (self.process, self.url, self.token) = launch(self.site, &self.name, &[]);
        self.agent = agent();
    }

    /// Sends a signal by name: `STOP` freezes the peer, `CONT` thaws it, `TERM` asks it to stop.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn cli(&self, arguments: &[&str]) -> Ran {
        self.site.cli(&[&["--dir", &self.name], arguments].concat())
    }

    pub fn invite(&self) -> String {
        self.cli(&["invite"]).success().trim().to_owned()
    }

    /// For a request that may be cut off, as when the peer is killed meanwhile.
    pub fn try_request(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Reply, ureq::Error> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        for (name, value) in [headers, &[("authorization", &format!("Bearer {}", self.token))]].concat() {
            request = request.header(name, value);
        }
        let response = match body {
            [] if method != "PUT" && method != "POST" => self.agent.run(request.body(())?),
            _ => self.agent.run(request.body(body)?),
        };
        let (head, mut body) = response?.into_parts();
        Ok(Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            body: body.with_config().read_to_string()?,
        })
    }

    #[track_caller]
    pub fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        self.try_request(method, path, headers, body.as_bytes()).unwrap()
    }

    #[track_caller]
    pub fn put(&self, name: &str, xml: &str) {
        self.request("PUT", &format!("/docs/{name}"), &[], xml).success();
    }

    #[track_caller]
    pub fn service(&self, name: &str, query: &str) {
        self.request("PUT", &format!("/services/{name}"), &[], query).success();
    }

    #[track_caller]
    pub fn update(&self, query: &str) {
        self.request("POST", "/update", &[], &json!({"query": query}).to_string()).success();
    }

    /// The value of each item and the `stats`, or else "code: message". `request` is the JSON body.
    #[track_caller]
    pub fn ask(&self, request: Value) -> Result<(Vec<String>, Value), String> {
        let reply =
            self.request("POST", "/query", &[("accept", "application/x-ndjson")], &request.to_string());
        let mut lines: Vec<Value> =
            reply.body.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let mut last = lines.pop().unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        match last.get("error") {
            Some(error) => Err(format!("{}: {}", text(&error["code"]), text(&error["message"]))),
            None => Ok((lines.iter().map(|line| text(&line["value"])).collect(), last["stats"].take())),
        }
    }

    #[track_caller]
    pub fn values(&self, query: &str) -> Vec<String> {
        self.ask(json!({"query": query})).unwrap().0
    }

    /// The error of a query that must fail.
    #[track_caller]
    pub fn refusal(&self, query: &str) -> String {
        self.ask(json!({"query": query})).unwrap_err()
    }
}

impl Drop for Peer<'_> {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!(
                "log of {}:\n{}",
                self.name,
                fs::read_to_string(self.dir.with_extension("log")).unwrap_or_default()
            );
        }
    }
}

fn agent() -> ureq::Agent {
    ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .timeout_global(Some(PATIENCE))
        .build()
        .into()
}

fn launch(site: &Site, name: &str, options: &[&str]) -> (Child, String, String) {
    let (api, log) = (site.path().join(name).join("api.json"), site.path().join(name).with_extension("log"));
    let _ = fs::remove_file(&api);
    let mut command = site.command(&[&["serve", "--until-stdin-closes", "--dir", name], options].concat());
    command.stdin(Stdio::piped()).stderr(File::options().create(true).append(true).open(&log).unwrap());
    let mut process = command.spawn().unwrap();
    eventually("the peer was ready", || api.exists() || process.try_wait().unwrap().is_some());
    let api = fs::read(api)
        .unwrap_or_else(|_| panic!("{name} did not start: {}", fs::read_to_string(log).unwrap()));
    let api: Value = serde_json::from_slice(&api).unwrap();
    (process, api["url"].as_str().unwrap().to_owned(), api["token"].as_str().unwrap().to_owned())
}
