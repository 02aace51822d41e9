//! A tool is a table entry: a name, a schema, an audience and a handler.

mod acting;
mod history;
mod reading;
pub(crate) mod turns;

use std::{fmt, future::Future, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use rmcp::model::{MetaObject, ToolAnnotations};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use crate::{Audience, Binding, ChatContext, TaskActions, ToolError, ToolSet};

/// Under the promised 25 s; MCP clients give up at about 60.
const CALL_TIME: Duration = Duration::from_secs(24);
const ZOOID_TOOLS: [&str; 9] = [
    "get_history",
    "get_recent_threads",
    "get_thread_history",
    "get_members",
    "get_room_info",
    "get_rooms",
    "send_message",
    "start_task_threads",
    "complete_task",
];

type Handler = Arc<dyn Fn(Call) -> BoxFuture<'static, Result<Value, ToolError>> + Send + Sync>;

/// One call of a tool.
#[derive(Debug)]
#[non_exhaustive]
pub struct Call {
    /// Who is calling.
    pub binding: Arc<Binding>,
    /// The arguments, as a JSON object.
    pub arguments: Value,
}

impl Call {
    /// The arguments as `T`, or an error that names the one at fault.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ToolError> {
        serde_path_to_error::deserialize(&self.arguments)
            .map_err(|error| ToolError::invalid(error.to_string()))
    }
}

/// A tool that agents can call.
#[derive(Clone)]
pub struct Tool {
    name: Arc<str>,
    description: Arc<str>,
    schema: Arc<Map<String, Value>>,
    audience: Audience,
    handler: Handler,
}

impl Tool {
    /// A tool for `audience`. Keep `schema` flat, with no `$ref`, `anyOf` or list of types: Gemini
    /// rejects those. A call is dropped after 24 s.
    pub fn new<F, R>(
        name: &str,
        description: &str,
        schema: Value,
        audience: Audience,
        handler: F,
    ) -> Self
    where
        F: Fn(Call) -> R + Send + Sync + 'static,
        R: Future<Output = Result<Value, ToolError>> + Send + 'static,
    {
        let schema = Arc::new(schema.as_object().cloned().unwrap_or_default());
        let handler: Handler = Arc::new(move |call| Box::pin(handler(call)));
        Self { name: name.into(), description: description.into(), schema, audience, handler }
    }

    /// Its name, without a tool set's prefix.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The JSON Schema of its arguments.
    pub fn schema(&self) -> &Map<String, Value> {
        &self.schema
    }

    /// Whether the role and the tool set of `binding` have it.
    pub fn serves(&self, binding: &Binding) -> bool {
        binding.role.is_in(self.audience)
            && (binding.tool_set == ToolSet::Full || ZOOID_TOOLS.contains(&self.name()))
    }

    /// Calls it, whoever may. One that panics or takes over 24 s fails.
    pub async fn run(&self, binding: Arc<Binding>, arguments: Value) -> Result<Value, ToolError> {
        let name = &self.name;
        let call = async { (self.handler)(Call { binding, arguments }).await };
        let Ok(ended) = timeout(CALL_TIME, AssertUnwindSafe(call).catch_unwind()).await else {
            let message = format!("`{name}` took too long.");
            return Err(ToolError::new("timeout", message, "Repeat the same call."));
        };
        let Ok(result) = ended else {
            let message = format!("`{name}` crashed.");
            return Err(ToolError::new("internal", message, "Tell the person who asked."));
        };
        result
    }

    pub(crate) fn listing(&self, set: ToolSet) -> rmcp::model::Tool {
        // Without this, Claude hides the tool behind a search.
        let meta = Map::from_iter([("anthropic/alwaysLoad".to_owned(), true.into())]);
        rmcp::model::Tool::new(
            format!("{}{}", set.prefix(), self.name),
            self.description.to_string(),
            self.schema.clone(),
        )
        .with_meta(MetaObject(meta))
        .with_annotations(ToolAnnotations::new().read_only(self.audience == Audience::Readers))
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool")
            .field("name", &self.name)
            .field("audience", &self.audience)
            .finish_non_exhaustive()
    }
}

/// All of taskloom's own tools.
pub fn standard_tools(chat: Arc<dyn ChatContext>, actions: Arc<dyn TaskActions>) -> Vec<Tool> {
    [reading::tools(&chat), acting::tools(&actions)].concat()
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required})
}

fn field(kind: &str, description: &str) -> Value {
    json!({"type": kind, "description": description})
}

fn string(description: &str) -> Value {
    field("string", description)
}
