//! The benchmark agent's MCP client.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::Instant,
};

use serde_json::{Value, json};

use crate::{Result, agent::line, milliseconds};

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub struct Bridge {
    process: Child,
    output: BufReader<ChildStdout>,
    pub last_reply: String,
}

impl Bridge {
    pub fn start(server: &Value) -> Result<Self> {
        let mut command = Command::new(text(&server["command"]));
        command.args(list(&server["args"]).map(text));
        for variable in list(&server["env"]) {
            command.env(text(&variable["name"]), text(&variable["value"]));
        }
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(process.stdout.take().ok_or("no pipe")?);
        let mut bridge = Self { process, output, last_reply: String::new() };
        let hello = json!({
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "bench", "version": "1"},
        });
        bridge.request("initialize", hello)?;
        bridge.write(&line(json!({"method": "notifications/initialized"})))?;
        Ok(bridge)
    }

    fn write(&mut self, line: &str) -> Result {
        let input = self.process.stdin.as_mut().ok_or("no pipe")?;
        Ok(input.write_all(line.as_bytes())?)
    }

    /// Returns how long it took.
    pub fn request(&mut self, method: &str, params: Value) -> Result<f64> {
        let request = line(json!({"id": 1, "method": method, "params": params}));
        let mut reply = String::new();
        let start = Instant::now();
        self.write(&request)?;
        self.output.read_line(&mut reply)?;
        let time = milliseconds(start);
        if !reply.contains("\"result\"") || reply.contains("\"isError\":true") {
            return Err(reply.into());
        }
        self.last_reply = reply;
        Ok(time)
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Result<f64> {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }
}
