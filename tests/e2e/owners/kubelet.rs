//! The kubelet's pod-resources service, on a socket of the test's own.
//!
//! Replies are put together from field numbers, so that they share no definition with the agent.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::thread::JoinHandle;

use bytes::{Buf, BufMut};
use tokio::sync::oneshot;
use tonic::codec::{DecodeBuf, EncodeBuf};
use tonic::codegen::{BoxFuture, Service};
use tonic::{Response, Status};

fn field(number: u32, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(number, &content.as_ref().to_vec(), &mut bytes);
    bytes
}

fn device_list(resource: &str, ids: &[&str]) -> Vec<u8> {
    [field(1, resource), ids.iter().flat_map(|id| field(2, id)).collect()].concat()
}

/// What a container has from a device plugin.
pub fn devices(resource: &str, ids: &[&str]) -> Vec<u8> {
    field(2, device_list(resource, ids))
}

/// What a container has through DRA.
pub fn claim(driver: &str, device: &str) -> Vec<u8> {
    let resource = [field(2, driver), field(3, "pool"), field(4, device)].concat();
    field(5, [field(2, "claim"), field(4, resource)].concat())
}

#[derive(Default)]
struct Contents {
    /// Each pod's name, and its message.
    pods: Vec<(String, Vec<u8>)>,
    allocatable: Vec<u8>,
}

pub struct Kubelet {
    pub socket: PathBuf,
    lister: Lister,
    server: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Kubelet {
    pub fn start(socket: &Path) -> Self {
        let mut kubelet = Self { socket: socket.into(), lister: Lister::default(), server: None };
        kubelet.restart();
        kubelet
    }

    /// Lists a pod whose one container, `main`, has these `devices` or this `claim`.
    pub fn admit(&self, namespace: &str, name: &str, resources: Vec<u8>) {
        let pod = [field(1, name), field(2, namespace), field(3, [field(1, "main"), resources].concat())];
        self.lister.0.lock().unwrap().pods.push((name.into(), field(1, pod.concat())));
    }

    pub fn remove(&self, name: &str) {
        self.lister.0.lock().unwrap().pods.retain(|(known, _)| known != name);
    }

    /// Adds to the allocatable devices.
    pub fn offer(&self, resource: &str, ids: &[&str]) {
        self.lister.0.lock().unwrap().allocatable.extend(field(1, device_list(resource, ids)));
    }

    pub fn stop(&mut self) {
        if let Some((alive, thread)) = self.server.take() {
            drop(alive);
            thread.join().unwrap();
            let _ = std::fs::remove_file(&self.socket);
        }
    }

    pub fn restart(&mut self) {
        self.stop();
        let listener = std::os::unix::net::UnixListener::bind(&self.socket).unwrap();
        listener.set_nonblocking(true).unwrap();
        let ((alive, dropped), lister) = (oneshot::channel(), self.lister.clone());
        let serve = async move {
            let listener = tokio::net::UnixListener::from_std(listener).unwrap();
            let incoming = futures_util::stream::poll_fn(move |context| {
                listener.poll_accept(context).map(|accepted| Some(accepted.map(|(stream, _)| stream)))
            });
            tokio::select! {
                _ = dropped => {}
                outcome = tonic::transport::Server::builder().serve_with_incoming(lister, incoming) => outcome.unwrap(),
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        self.server = Some((alive, std::thread::spawn(move || runtime.block_on(serve))));
    }
}

#[derive(Clone, Default)]
struct Lister(Arc<Mutex<Contents>>);

impl Service<http::Request<tonic::body::Body>> for Lister {
    type Response = http::Response<tonic::body::Body>;
    type Error = Infallible;
    type Future = BoxFuture<Self::Response, Infallible>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<tonic::body::Body>) -> Self::Future {
        let contents = self.0.lock().unwrap();
        let reply = match request.uri().path() {
            "/v1.PodResourcesLister/List" => Some(contents.pods.iter().flat_map(|(_, pod)| pod.clone()).collect()),
            "/v1.PodResourcesLister/GetAllocatableResources" => {
                Some(contents.allocatable.clone()).filter(|devices| !devices.is_empty())
            }
            _ => None,
        };
        let method = tower::service_fn(move |_: tonic::Request<()>| {
            std::future::ready(reply.clone().map(Response::new).ok_or_else(|| Status::unimplemented("no such call")))
        });
        Box::pin(async move { Ok(tonic::server::Grpc::new(Verbatim).unary(method, request).await) })
    }
}

/// Sends bytes as they are, and ignores what it receives.
struct Verbatim;

impl tonic::codec::Codec for Verbatim {
    type Encode = Vec<u8>;
    type Decode = ();
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl tonic::codec::Encoder for Verbatim {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, bytes: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&bytes);
        Ok(())
    }
}

impl tonic::codec::Decoder for Verbatim {
    type Item = ();
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<()>, Status> {
        buffer.advance(buffer.remaining());
        Ok(Some(()))
    }
}
