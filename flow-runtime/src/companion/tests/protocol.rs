//! The worker's side of the protocol, sharing no code with the companion's: messages by `prost`, rows spelled as
//! YSON lists, and a gRPC client.

use std::net::SocketAddr;

use flow_runtime::__private::core::yson::{self, Node, Value};
use prost::encoding::{decode_varint, encode_varint};

/// Each field is `number: rule type => name: RustType`.
macro_rules! messages {
    ($($name:ident { $($tag:literal: $rule:ident $kind:ident => $field:ident: $ty:ty,)* })*) => {$(
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {$(
            #[prost($kind, $rule, tag = $tag)]
            pub $field: $ty,
        )*}
    )*};
}

messages! {
    Guid {
        "1": required fixed64 => first: u64,
        "2": required fixed64 => second: u64,
    }
    Stream {
        "1": required string => name: String,
        "2": required int64 => spec_id: i64,
        "3": required bytes => schema: Vec<u8>,
    }
    Reference {
        "1": required string => id: String,
        "2": required message => incarnation: Guid,
        "3": required uint64 => configuration: u64,
    }
    JobInfo {
        "1": required bytes => spec: Vec<u8>,
        "2": required bytes => dynamic_spec: Vec<u8>,
        "3": repeated message => streams: Vec<Stream>,
        "4": repeated message => resources: Vec<Reference>,
    }
    Message {
        "1": required string => id: String,
        "2": required uint64 => system_time: u64,
        "4": required bytes => payload: Vec<u8>,
        "5": required int64 => spec_id: i64,
        "6": optional uint64 => event_time: Option<u64>,
    }
    Keyed {
        "1": required message => message: Message,
        "2": required bytes => key: Vec<u8>,
    }
    Timer {
        "1": required string => id: String,
        "2": required uint64 => system_time: u64,
        "3": optional uint64 => event_time: Option<u64>,
        "4": required string => stream: String,
        "5": required bytes => key: Vec<u8>,
        "6": optional uint64 => trigger: Option<u64>,
    }
    Watermark {
        "1": required string => stream: String,
        "2": required uint64 => time: u64,
    }
    Item {
        "1": required bytes => key: Vec<u8>,
        "2": required bool => reset: bool,
        "3": optional bytes => value: Option<Vec<u8>>,
    }
    State {
        "1": required string => name: String,
        "2": optional bytes => schema: Option<Vec<u8>>,
        "3": repeated message => items: Vec<Item>,
        "4": optional int32 => format: Option<i32>,
    }
    // With no more than its first fields, it is also the request of PutJob, RemoveJob and ListJobs.
    Request {
        "1": required message => id: Guid,
        "2": required message => job: Guid,
        "3": required string => computation: String,
        "4": optional message => info: Option<JobInfo>,
        "5": repeated message => streams: Vec<Stream>,
        "6": repeated message => messages: Vec<Keyed>,
        "7": repeated message => timers: Vec<Timer>,
        "8": repeated message => internal_states: Vec<State>,
        "9": repeated message => external_states: Vec<State>,
        "10": repeated message => watermarks: Vec<Watermark>,
        "11": repeated message => visits: Vec<Timer>,
        "12": repeated message => joined_states: Vec<State>,
    }
    NewTimer {
        "1": required uint64 => trigger: u64,
        "2": optional uint64 => event_time: Option<u64>,
        "3": optional string => stream: Option<String>,
    }
    Suffix {
        "1": optional int32 => mode: Option<i32>,
        "2": optional string => text: Option<String>,
    }
    Group {
        "1": repeated message => messages: Vec<Message>,
        "2": repeated message => timers: Vec<NewTimer>,
        "3": repeated string => parents: Vec<String>,
        "4": repeated bool => distribute: Vec<bool>,
        "5": repeated message => suffixes: Vec<Suffix>,
    }
    Effects {
        "1": repeated message => groups: Vec<Group>,
        "2": repeated message => internal_states: Vec<State>,
        "3": repeated message => external_states: Vec<State>,
    }
    BatchResponse {
        "1": required message => id: Guid,
        "2": required message => job: Guid,
        "3": optional message => effects: Option<Effects>,
        "5": optional int32 => status: Option<i32>,
    }
    PutJobResponse {
        "1": required message => id: Guid,
        "2": required message => job: Guid,
        "4": optional int32 => status: Option<i32>,
    }
    ListJobsResponse {
        "1": required message => id: Guid,
        "2": repeated message => jobs: Vec<Guid>,
        "3": required int64 => process: i64,
        "4": optional int32 => status: Option<i32>,
    }
    InfoResponse {
        "1": required bytes => payload: Vec<u8>,
        "2": optional int32 => status: Option<i32>,
    }
    ResourceRequest {
        "1": required message => id: Guid,
        "2": required string => resource: String,
        "3": required int32 => command: i32,
        "4": optional bytes => argument: Option<Vec<u8>>,
    }
    Problem {
        "1": required int32 => code: i32,
        "2": optional string => message: Option<String>,
    }
    ResourceResponse {
        "2": optional int32 => status: Option<i32>,
        "3": optional message => error: Option<Problem>,
    }
}

pub fn parse(text: &str) -> Node {
    yson::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{error} in {text}"))
}

pub fn binary(text: &str) -> Vec<u8> {
    yson::to_binary(&parse(text))
}

/// `values` is the inside of a YSON list. A list among them is a composite, and `{any = …}` an `any`.
pub fn row(values: &str) -> Vec<u8> {
    row_of(parse(&format!("[{values}]")).as_list().unwrap())
}

pub fn row_of(values: &[Node]) -> Vec<u8> {
    let mut out = vec![0];
    encode_varint(values.len() as u64, &mut out);
    for (position, node) in (0..).zip(values) {
        encode_varint(position, &mut out);
        let (code, number, bytes) = match &node.value {
            Value::Entity => (0x02, None, Vec::new()),
            Value::Int(value) => (0x03, Some(((value << 1) ^ (value >> 63)) as u64), Vec::new()),
            Value::Uint(value) => (0x04, Some(*value), Vec::new()),
            Value::Double(value) => (0x05, None, value.to_le_bytes().to_vec()),
            Value::Bool(value) => (0x06, None, vec![u8::from(*value)]),
            Value::String(bytes) => (0x10, None, bytes.clone()),
            Value::Map(map) => (0x11, None, yson::to_binary(map.get("any").unwrap())),
            Value::List(_) => (0x12, None, yson::to_binary(node)),
        };
        out.push(code);
        number.or((code >= 0x10).then_some(bytes.len() as u64)).inspect(|&it| encode_varint(it, &mut out));
        out.extend(bytes);
    }
    out
}

/// Inverts [`row`], and is as strict as a worker.
pub fn values(mut row: &[u8]) -> Vec<Node> {
    let row = &mut row;
    assert_eq!(decode_varint(row).unwrap(), 0);
    let values = (0..decode_varint(row).unwrap()).map(|position| {
        assert_eq!(decode_varint(row).unwrap(), position);
        let code = decode_varint(row).unwrap();
        let number = if matches!(code, 0x02 | 0x05) { 8 } else { decode_varint(row).unwrap() };
        let mut bytes = || row.split_off(..number as usize).unwrap();
        match code {
            0x02 => Node::default(),
            0x03 => ((number >> 1) as i64 ^ -((number & 1) as i64)).into(),
            0x04 => number.into(),
            0x05 => f64::from_le_bytes(bytes().try_into().unwrap()).into(),
            0x06 => (number == 1).into(),
            0x10 => bytes().into(),
            0x11 => Node::map([("any", yson::parse(bytes()).unwrap())]),
            0x12 => Some(yson::parse(bytes()).unwrap()).filter(|node| node.as_list().is_some()).unwrap(),
            _ => panic!("the type code {code}"),
        }
    });
    let values = values.collect();
    assert!(row.is_empty());
    values
}

fn framed(message: &impl prost::Message) -> Vec<u8> {
    [&[0][..], &(message.encoded_len() as u32).to_be_bytes(), &message.encode_to_vec()].concat()
}

/// One connection, as each of a worker's jobs has.
pub struct Client {
    runtime: tokio::runtime::Runtime,
    sender: h2::client::SendRequest<bytes::Bytes>,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let sender = runtime.block_on(async {
            let socket = tokio::net::TcpStream::connect(address).await.unwrap();
            socket.set_nodelay(true).unwrap();
            let (sender, connection) = h2::client::handshake(socket).await.unwrap();
            tokio::spawn(connection);
            sender
        });
        Self { runtime, sender }
    }

    /// The response, or the gRPC status and its text as it travels.
    pub fn call<T: prost::Message + Default>(
        &self,
        method: &str,
        request: &impl prost::Message,
    ) -> Result<T, (u8, String)> {
        let response = self.exchange(method, framed(request))?;
        assert_eq!(response[..5], [&[0][..], &(response.len() as u32 - 5).to_be_bytes()].concat());
        Ok(T::decode(&response[5..]).unwrap())
    }

    /// Starts a call, and cancels it once `wait` has returned.
    pub fn cancel(&self, method: &str, request: &impl prost::Message, wait: impl FnOnce() + Send + 'static) {
        self.runtime.block_on(async {
            let call = self.send(method, framed(request)).await;
            tokio::task::spawn_blocking(wait).await.unwrap();
            drop(call);
            // This lets the connection send the cancellation.
            tokio::task::yield_now().await;
        });
    }

    async fn send(&self, method: &str, body: Vec<u8>) -> h2::client::ResponseFuture {
        let head = http::Request::post(format!(
            "http://localhost/NYT.NFlow.NProto.NCompanion.CompanionService/{method}"
        ));
        let head = head.header("grpc-encoding", if body.starts_with(&[1]) { "gzip" } else { "identity" });
        let head = head.header("content-type", "application/grpc").header("te", "trailers").body(()).unwrap();
        let (response, mut stream) =
            self.sender.clone().ready().await.unwrap().send_request(head, false).unwrap();
        stream.send_data(body.into(), true).unwrap();
        response
    }

    pub fn exchange(&self, method: &str, body: Vec<u8>) -> Result<Vec<u8>, (u8, String)> {
        self.runtime.block_on(async {
            let response = self.send(method, body).await;
            let (head, mut stream) = response.await.unwrap().into_parts();
            assert_eq!(head.headers["content-type"], "application/grpc");
            let mut body = Vec::new();
            while let Some(chunk) = stream.data().await.transpose().unwrap() {
                stream.flow_control().release_capacity(chunk.len()).unwrap();
                body.extend(chunk);
            }
            let end = stream.trailers().await.unwrap().unwrap_or(head.headers);
            let text = |name| end.get(name).map_or("", |value| value.to_str().unwrap()).to_owned();
            match text("grpc-status").parse().unwrap() {
                0 => Ok(body),
                code => Err((code, text("grpc-message"))),
            }
        })
    }
}
