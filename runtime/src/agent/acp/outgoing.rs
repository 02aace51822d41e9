//! The messages that are sent to an agent.
//!
//! They are the ACP crate's own types, except where one is missing or would change what is sent.
//! Replies have no types: agents depart from the schema, and a field of the wrong type must count
//! as absent, not fail the whole reply.

use std::path::PathBuf;

use agent_client_protocol::{
    schema::ProtocolVersion,
    v1::schema::{
        AuthenticateRequest, BlobResourceContents, ContentBlock, ElicitationCapabilities,
        ElicitationFormCapabilities, EmbeddedResource, EmbeddedResourceResource, ImageContent,
        Implementation, LoadSessionRequest, McpServer, Meta, NewSessionRequest, PromptRequest,
        ResourceLink, SetSessionModeRequest, TextContent, TextResourceContents,
    },
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{agent::presets::SessionSetup, config::Preset};

/// The parameters of a request.
pub trait Request: Serialize {
    const METHOD: &str;
}

impl Request for Initialize {
    const METHOD: &str = "initialize";
}

impl Request for AuthenticateRequest {
    const METHOD: &str = "authenticate";
}

impl Request for NewSessionRequest {
    const METHOD: &str = "session/new";
}

impl Request for LoadSessionRequest {
    const METHOD: &str = "session/load";
}

impl Request for SetConfigOption {
    const METHOD: &str = "session/set_config_option";
}

impl Request for SetSessionModeRequest {
    const METHOD: &str = "session/set_mode";
}

impl Request for SetModel {
    const METHOD: &str = "session/set_model";
}

impl Request for PromptRequest {
    const METHOD: &str = "session/prompt";
}

impl Request for Steer {
    const METHOD: &str = "_session/steering";
}

fn meta(key: &str, value: Value) -> Meta {
    Meta::from_iter([(key.to_owned(), value)])
}

/// The crate's type would also spell out each capability that the client lacks.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Initialize {
    protocol_version: ProtocolVersion,
    client_capabilities: Capabilities,
    client_info: Implementation,
}

#[derive(Serialize)]
struct Capabilities {
    elicitation: ElicitationCapabilities,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<Meta>,
}

pub fn initialize(preset: Option<Preset>) -> Initialize {
    let mut capabilities = Capabilities {
        elicitation: ElicitationCapabilities::new().form(ElicitationFormCapabilities::new()),
        meta: None,
    };
    // Codex sends a model's error as its answer, unless the client takes a `sessionFailure`. The
    // other known agents have typed errors without that, and Claude's become coarser with it.
    if matches!(preset, None | Some(Preset::Codex)) {
        let air = json!({"air": {"version": 1, "capabilities": ["sessionFailure"]}});
        // To such a client it sends a command's output only if that takes it in pieces.
        capabilities
            .meta
            .insert(meta("jetbrains", air))
            .insert("terminal_output_delta".into(), true.into());
    }
    Initialize {
        protocol_version: ProtocolVersion::V1,
        client_capabilities: capabilities,
        client_info: Implementation::new("taskloom", env!("CARGO_PKG_VERSION")),
    }
}

/// JSON can't hold a path that is not UTF-8.
fn cwd(setup: &SessionSetup) -> PathBuf {
    setup.cwd.to_string_lossy().into_owned().into()
}

pub fn new_session(setup: &SessionSetup, servers: Vec<McpServer>) -> NewSessionRequest {
    NewSessionRequest::new(cwd(setup)).mcp_servers(servers).meta(setup.meta.clone())
}

pub fn load_session(id: &str, setup: &SessionSetup, servers: Vec<McpServer>) -> LoadSessionRequest {
    LoadSessionRequest::new(id.to_owned(), cwd(setup)).mcp_servers(servers).meta(setup.meta.clone())
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SetConfigOption {
    pub session_id: String,
    /// As the agent gave it. The crate's type takes a string alone.
    pub config_id: Value,
    /// `boolean`, or nothing for a value from a list.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<&'static str>,
    pub value: Value,
}

/// The older way to choose a model, which the crate lacks.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SetModel {
    pub session_id: String,
    pub model_id: String,
}

/// A part of a prompt.
#[derive(Clone, Debug)]
pub enum Block {
    Text(String),
    Link {
        name: String,
        uri: String,
        mime: String,
    },
    Image {
        mime: String,
        base64: String,
    },
    /// A file's text or bytes, for an agent that can't follow a link.
    EmbeddedText {
        uri: String,
        text: String,
    },
    EmbeddedBytes {
        uri: String,
        mime: String,
        base64: String,
    },
}

fn content(block: Block) -> ContentBlock {
    let embedded = |resource| ContentBlock::Resource(EmbeddedResource::new(resource));
    match block {
        Block::Text(text) => ContentBlock::Text(TextContent::new(text)),
        Block::Link { name, uri, mime } => {
            ContentBlock::ResourceLink(ResourceLink::new(name, uri).mime_type(mime))
        }
        Block::Image { mime, base64 } => ContentBlock::Image(ImageContent::new(base64, mime)),
        Block::EmbeddedText { uri, text } => {
            let text = TextResourceContents::new(text, uri);
            embedded(EmbeddedResourceResource::TextResourceContents(text))
        }
        Block::EmbeddedBytes { uri, mime, base64 } => {
            let bytes = BlobResourceContents::new(base64, uri).mime_type(mime);
            embedded(EmbeddedResourceResource::BlobResourceContents(bytes))
        }
    }
}

pub fn prompt(session: &str, blocks: &[Block], facts: Option<Value>) -> PromptRequest {
    let blocks = blocks.iter().cloned().map(content).collect();
    let facts = facts.map(|facts| meta("dev.taskloom", facts));
    PromptRequest::new(session.to_owned(), blocks).meta(facts)
}

/// A prompt for the turn that runs. This is an extension of ACP.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Steer(PromptRequest);

pub fn steer(session: &str, blocks: &[Block]) -> Steer {
    let steering = meta("steering", json!({"idleBehavior": "promptRequired"}));
    Steer(prompt(session, blocks, None).meta(steering))
}

/// The reply to an agent's request.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Reply {
    Permission { outcome: PermissionOutcome },
    Form(FormReply),
}

#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum PermissionOutcome {
    /// With the id as the agent gave it. The crate's type takes a string alone.
    Selected {
        option_id: Value,
    },
    Cancelled,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum FormReply {
    /// A choice goes back as the agent gave it. The crate's type takes only some kinds of value.
    Accept {
        content: Map<String, Value>,
    },
    Decline,
    Cancel,
}

#[cfg(test)]
mod tests {
    use agent_client_protocol::v1::schema::{EnvVariable, McpServerStdio};

    use super::*;

    #[track_caller]
    fn assert_sent<R: Request>(request: R, method: &str, params: Value) {
        assert_eq!(R::METHOD, method);
        assert_eq!(json!(request), params);
    }

    #[test]
    fn initialize_offers_forms_and_takes_a_session_failure_where_codex_may_send_one() {
        let mut expected = json!({
            "protocolVersion": 1,
            "clientCapabilities": {"elicitation": {"form": {}}},
            "clientInfo": {"name": "taskloom", "version": env!("CARGO_PKG_VERSION")},
        });
        assert_sent(initialize(Some(Preset::Claude)), "initialize", expected.clone());
        expected["clientCapabilities"]["_meta"] =
            json!({"jetbrains": {"air": {"version": 1, "capabilities": ["sessionFailure"]}}});
        expected["clientCapabilities"]["_meta"]["terminal_output_delta"] = true.into();
        assert_sent(initialize(Some(Preset::Codex)), "initialize", expected.clone());
        assert_sent(initialize(None), "initialize", expected);
    }

    #[test]
    fn a_session_has_its_folder_as_spelled_its_servers_and_its_presets_options() {
        let mut setup = SessionSetup { cwd: "/work/".into(), meta: None, advice: None };
        let server = McpServerStdio::new("taskloom", "/bin/taskloom")
            .args(vec!["bridge".into()])
            .env(vec![EnvVariable::new("KEY", "value")]);
        let servers = vec![McpServer::Stdio(server)];
        let mut expected = json!({
            "cwd": "/work/",
            "mcpServers": [{
                "name": "taskloom",
                "command": "/bin/taskloom",
                "args": ["bridge"],
                "env": [{"name": "KEY", "value": "value"}],
            }],
        });
        assert_sent(new_session(&setup, servers.clone()), "session/new", expected.clone());

        setup.meta = Some(meta("claudeCode", json!({"options": {}})));
        expected["_meta"] = json!({"claudeCode": {"options": {}}});
        assert_sent(new_session(&setup, servers.clone()), "session/new", expected.clone());
        expected["sessionId"] = "s".into();
        assert_sent(load_session("s", &setup, servers), "session/load", expected);
    }

    #[test]
    fn a_login_a_mode_and_a_model_are_named_by_id() {
        let login = AuthenticateRequest::new("api-key");
        assert_sent(login, "authenticate", json!({"methodId": "api-key"}));
        let mode = SetSessionModeRequest::new("s", "plan");
        assert_sent(mode, "session/set_mode", json!({"sessionId": "s", "modeId": "plan"}));
        let model = SetModel { session_id: "s".into(), model_id: "large".into() };
        assert_sent(model, "session/set_model", json!({"sessionId": "s", "modelId": "large"}));
        assert_sent(
            SetConfigOption {
                session_id: "s".into(),
                config_id: "m".into(),
                kind: None,
                value: "big".into(),
            },
            "session/set_config_option",
            json!({"sessionId": "s", "configId": "m", "value": "big"}),
        );
    }

    #[test]
    fn a_prompt_holds_each_kind_of_block() {
        let blocks = [
            Block::Text("hi".into()),
            Block::Link { name: "n".into(), uri: "u".into(), mime: "m".into() },
            Block::Image { mime: "m".into(), base64: "b".into() },
            Block::EmbeddedText { uri: "u".into(), text: "t".into() },
            Block::EmbeddedBytes { uri: "u".into(), mime: "m".into(), base64: "b".into() },
        ];
        let mut expected = json!({
            "sessionId": "s",
            "prompt": [
                {"type": "text", "text": "hi"},
                {"type": "resource_link", "name": "n", "uri": "u", "mimeType": "m"},
                {"type": "image", "mimeType": "m", "data": "b"},
                {"type": "resource", "resource": {"uri": "u", "text": "t"}},
                {"type": "resource", "resource": {"uri": "u", "mimeType": "m", "blob": "b"}},
            ],
        });
        assert_sent(prompt("s", &blocks, None), "session/prompt", expected.clone());

        let facts = json!({"task": null});
        expected["_meta"] = json!({"dev.taskloom": facts});
        assert_sent(prompt("s", &blocks, Some(facts)), "session/prompt", expected.clone());
        expected["_meta"] = json!({"steering": {"idleBehavior": "promptRequired"}});
        assert_sent(steer("s", &blocks), "_session/steering", expected);
    }

    #[test]
    fn a_reply_names_its_outcome_or_its_action() {
        let permission = |outcome| json!(Reply::Permission { outcome });
        assert_eq!(
            permission(PermissionOutcome::Selected { option_id: "yes".into() }),
            json!({"outcome": {"outcome": "selected", "optionId": "yes"}})
        );
        assert_eq!(
            permission(PermissionOutcome::Cancelled),
            json!({"outcome": {"outcome": "cancelled"}})
        );
        let form = |reply| json!(Reply::Form(reply));
        assert_eq!(
            form(FormReply::Accept { content: Map::new() }),
            json!({"action": "accept", "content": {}})
        );
        assert_eq!(form(FormReply::Decline), json!({"action": "decline"}));
        assert_eq!(form(FormReply::Cancel), json!({"action": "cancel"}));
    }
}
